scull_library(operators PUBLIC scull::framework PRIVATE glog::glog)
