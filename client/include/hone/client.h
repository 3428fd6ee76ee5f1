// The C++ client of honed, in namespace hone::client. Link hone::client.

#ifndef HONE_CLIENT_INCLUDE_HONE_CLIENT_H_
#define HONE_CLIENT_INCLUDE_HONE_CLIENT_H_

#include "client/client.h"
#include "client/npy.h"
#include "client/tensor.h"

#endif  // HONE_CLIENT_INCLUDE_HONE_CLIENT_H_
