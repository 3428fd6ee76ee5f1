// Usage: onnx_session LIBRARY MODEL
// Opens a model in ONNX Runtime with hone's provider, whose file is LIBRARY.

#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const OrtApi* ort;

static void Check(OrtStatus* status) {
  if (!status) return;
  fprintf(stderr, "%s\n", ort->GetErrorMessage(status));
  exit(1);
}

int main(int count, char** words) {
  if (count != 3) return 2;
  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  OrtEnv* env;
  OrtSessionOptions* options;
  Check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "example", &env));
  Check(ort->CreateSessionOptions(&options));

  const char* const name = "HoneExecutionProvider";
  const OrtEpDevice* const* devices;
  size_t device_count;
  Check(ort->RegisterExecutionProviderLibrary(env, name, words[1]));
  Check(ort->GetEpDevices(env, &devices, &device_count));
  for (size_t i = 0; i < device_count; ++i) {
    if (strcmp(ort->EpDevice_EpName(devices[i]), name) != 0) continue;
    Check(
        ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, NULL, NULL, 0));
  }

  OrtSession* session;
  Check(ort->CreateSession(env, words[2], options, &session));
  // Call ort->Run as usual.
  ort->ReleaseSession(session);
  ort->ReleaseSessionOptions(options);
  ort->ReleaseEnv(env);
  return 0;
}
