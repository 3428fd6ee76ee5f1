// What the parts of the library of faults share. Programs load it with LD_PRELOAD.

#ifndef HONE_TESTS_E2E_OPERATIONS_PRELOAD_H_
#define HONE_TESTS_E2E_OPERATIONS_PRELOAD_H_

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <string>

#define REAL(name) reinterpret_cast<decltype(&name)>(dlsym(RTLD_NEXT, #name))

// Whether a file of the fault's name is in the working folder.
inline bool Has(const char* fault) { return access(fault, F_OK) == 0; }

// Whether that file holds a word of the kernel's source.
inline bool Strikes(const char* fault, cl_kernel kernel) {
  std::string word;
  if (!(std::ifstream(fault) >> word)) return false;
  cl_program program = nullptr;
  clGetKernelInfo(kernel, CL_KERNEL_PROGRAM, sizeof(cl_program), &program, nullptr);
  std::string source(1 << 20, '\0');
  clGetProgramInfo(program, CL_PROGRAM_SOURCE, source.size(), source.data(), nullptr);
  return source.find(word) != std::string::npos;
}

#endif  // HONE_TESTS_E2E_OPERATIONS_PRELOAD_H_
