# Installs the manual and the headers of the build in BUILD, and follows each link to a file.

set(prefix ${BUILD}/tests/installed_docs)
file(REMOVE_RECURSE ${prefix})
foreach(component headers docs)
  execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --component ${component} --prefix ${prefix}
                  OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endforeach()

set(manual ${prefix}/share/doc/scull)
file(GLOB_RECURSE pages ${manual}/docs/*.md)
if(NOT pages)
  message(SEND_ERROR "no page is installed")
endif()
foreach(page ${manual}/README.md ${pages})
  file(READ ${page} text)
  get_filename_component(folder ${page} DIRECTORY)
  string(REPLACE "](" "<link>" text "${text}")  # A lone bracket would upset the list.
  string(REGEX MATCHALL "<link>[^#:) ]+[#)]" links "${text}")
  foreach(link ${links})
    string(REGEX REPLACE "^<link>(.+).$" "\\1" target ${link})
    if(NOT EXISTS ${folder}/${target})
      message(SEND_ERROR "${page} links to ${target}, which is not installed")
    endif()
  endforeach()
endforeach()
