#include "common/rpc/convert.h"
