# Runs at install time, on the installed pages. They link to files in the checkout: a link to a
# header now leads to its installed copy, and one to a file that is not installed becomes plain text.

set(manual $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/scull)
file(GLOB pages ${manual}/docs/*.md)
foreach(page ${pages})
  file(READ ${page} text)
  string(REGEX REPLACE "\\]\\(\\.\\./([a-z_/]+\\.h)\\)" "](../../../../include/scull/\\1)" text "${text}")
  string(REGEX REPLACE "\\[([^]]+)\\]\\(\\.\\./(tools|tests|environment)[^)]*\\)" "\\1" text "${text}")
  file(WRITE ${page} "${text}")
endforeach()
file(CREATE_LINK ../../scull/examples ${manual}/examples SYMBOLIC)
