scull_library(operators PUBLIC scull::framework PRIVATE glog::glog)
scull_compile_quickly(scull_operators)
