# Runs at install time, on the installed pages. They link to files in the checkout: a link to a
# header now leads to its installed copy, and one to a file that is not installed becomes plain text.

set(manual $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/share/doc/scull)
set(up "\\.\\./\\.\\./|\\.\\./")  # The way from a page to the top of the checkout.
file(GLOB_RECURSE pages ${manual}/docs/*.md)
foreach(page ${pages})
  file(READ ${page} text)
  string(REGEX REPLACE "\\]\\((${up})([a-z_/]+\\.h)\\)" "](\\1../../../include/scull/\\2)" text "${text}")
  string(REGEX REPLACE "\\[([^]]+)\\]\\((${up})(tools|tests|environment)[^)]*\\)" "\\1" text "${text}")
  file(WRITE ${page} "${text}")
endforeach()
file(CREATE_LINK ../../scull/examples ${manual}/examples SYMBOLIC)
