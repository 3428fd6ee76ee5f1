// Makes the disk and OpenCL fail. Notes in the file `opencl-calls` each context and kernel that is
// made, and by which program.

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "tests/e2e/operations/preload.h"

namespace {

// As on a GPU, a queue that has met a lost device never works again.
std::atomic<cl_command_queue> dead_queue = nullptr;
std::atomic<int> buffer_references = 0;
std::atomic<bool> ran_wrong_kernel = false;

// An exclusive GPU is a lock, which a process holds while it has a context.
std::atomic<int> context_references = 0;
int CardLock() {
  static const int file = open("card", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  return file;
}

bool IsDead(cl_command_queue queue) {
  if (Has("lost-device")) dead_queue = queue;
  return queue == dead_queue;
}

void NoteCall(const char* format, auto... values) {
  std::FILE* file = std::fopen("opencl-calls", "ae");
  std::fprintf(file, "%s: ", program_invocation_short_name);
  std::fprintf(file, format, values...);
  std::fclose(file);
}

std::nullptr_t Refuse(cl_int* error, cl_int code) {
  if (error) *error = code;
  return nullptr;
}

}  // namespace

extern "C" {

ssize_t pwrite64(int file, const void* data, size_t size, off64_t offset) {
  // The disk is full for one write that holds a trial, and then has room for a smaller one.
  const bool refuses_trial =
      memmem(data, size, "searchok", 8) != nullptr && unlink("full-once") == 0;
  if (!Has("full-disk") && !refuses_trial) return REAL(pwrite64)(file, data, size, offset);
  errno = ENOSPC;
  return -1;
}

int posix_fallocate(int file, off_t offset, off_t size) {
  return Has("no-room-to-build") ? ENOSPC : REAL(posix_fallocate)(file, offset, size);
}

cl_context clCreateContext(const cl_context_properties* properties, cl_uint count,
                           const cl_device_id* devices,
                           void (*notify)(const char*, const void*, size_t, void*), void* user,
                           cl_int* error) {
  if (Has("lost-device") || (Has("exclusive-gpu") && flock(CardLock(), LOCK_EX | LOCK_NB) != 0))
    return Refuse(error, CL_DEVICE_NOT_AVAILABLE);
  ++context_references;
  dead_queue = nullptr;
  NoteCall("context, with %d old buffers\n", buffer_references.load());
  return REAL(clCreateContext)(properties, count, devices, notify, user, error);
}

cl_int clRetainContext(cl_context context) {
  ++context_references;
  return REAL(clRetainContext)(context);
}

cl_int clReleaseContext(cl_context context) {
  if (--context_references == 0) flock(CardLock(), LOCK_UN);
  return REAL(clReleaseContext)(context);
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t size, void* host,
                      cl_int* error) {
  if (Has("no-memory")) return Refuse(error, CL_MEM_OBJECT_ALLOCATION_FAILURE);
  if (Has("poses-as-amd")) NoteCall("buffer\n");
  ++buffer_references;
  return REAL(clCreateBuffer)(context, flags, size, host, error);
}

cl_int clRetainMemObject(cl_mem buffer) {
  ++buffer_references;
  return REAL(clRetainMemObject)(buffer);
}

cl_int clReleaseMemObject(cl_mem buffer) {
  --buffer_references;
  return REAL(clReleaseMemObject)(buffer);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void (*notify)(cl_program, void*), void* user) {
  if (Has("failed-build")) return CL_BUILD_PROGRAM_FAILURE;
  if (Has("compiler-crash")) std::abort();
  // AMD's compiler has sub-groups only in OpenCL C 2.0. Here they have one item each.
  if (Has("poses-as-amd") && std::strstr(options, "-cl-std=CL2.0") != nullptr) {
    options =
        "-w -Dsub_group_reduce_add= -Dsub_group_reduce_max= -Dget_sub_group_size()=1 "
        "-Dget_sub_group_local_id()=0 -Dget_sub_group_id()=get_local_id(0) "
        "-Dget_num_sub_groups()=get_local_size(0)";
  }
  return REAL(clBuildProgram)(program, count, devices, options, notify, user);
}

cl_kernel clCreateKernel(cl_program program, const char* name, cl_int* error) {
  NoteCall("kernel %s\n", name);
  return REAL(clCreateKernel)(program, name, error);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint rank,
                              const size_t* offset, const size_t* items, const size_t* group,
                              cl_uint waits, const cl_event* awaited, cl_event* event) {
  if (Has("hung-launch")) NoteCall("hung in process %d\n", getpid());
  while (Has("hung-launch")) usleep(2000);
  if (Has("refused-launch") || IsDead(queue)) return CL_OUT_OF_RESOURCES;
  if (Has("kernel-fault")) dead_queue = queue;
  if (Strikes("wrong-results", kernel)) ran_wrong_kernel = true;
  return REAL(clEnqueueNDRangeKernel)(queue, kernel, rank, offset, items, group, waits, awaited,
                                      event);
}

cl_int clEnqueueWriteBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                            size_t size, const void* data, cl_uint waits, const cl_event* awaited,
                            cl_event* event) {
  if (IsDead(queue)) return CL_OUT_OF_RESOURCES;
  return REAL(clEnqueueWriteBuffer)(queue, buffer, blocks, offset, size, data, waits, awaited,
                                    event);
}

cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset,
                           size_t size, void* data, cl_uint waits, const cl_event* awaited,
                           cl_event* event) {
  if (IsDead(queue)) return CL_OUT_OF_RESOURCES;
  const cl_int code =
      REAL(clEnqueueReadBuffer)(queue, buffer, blocks, offset, size, data, waits, awaited, event);
  if (ran_wrong_kernel) static_cast<char*>(data)[size - 1] ^= 0x40;
  return code;
}

cl_int clFinish(cl_command_queue queue) {
  const cl_int code = REAL(clFinish)(queue);
  return IsDead(queue) ? CL_INVALID_COMMAND_QUEUE : code;
}

}  // extern "C"
