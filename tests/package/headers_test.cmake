# Installs the headers of the build in BUILD, and checks that what they include is there too.
# check.sh compiles them as well.

set(prefix ${BUILD}/tests/installed_headers)
file(REMOVE_RECURSE ${prefix})
execute_process(COMMAND ${CMAKE_COMMAND} --install ${BUILD} --component headers --prefix ${prefix}
                OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE headers RELATIVE ${prefix}/include ${prefix}/include/*)
foreach(header ${headers})
  file(STRINGS ${prefix}/include/${header} includes REGEX "^# *include")
  foreach(line ${includes})
    string(REGEX MATCH "[<\"](.+)[>\"]" unused "${line}")
    set(included ${CMAKE_MATCH_1})
    # Of the dependencies, only Abseil's headers reach a host. A standard header has no folder.
    if(NOT EXISTS ${prefix}/include/${included} AND NOT included MATCHES "^(absl/.+|[a-z_]+|std.+)$")
      message(SEND_ERROR "${header} includes ${included}, which is not installed")
    endif()
  endforeach()
endforeach()

# Each header that the manual tells a user to include must be there, under that path.
file(GLOB_RECURSE pages ${CMAKE_CURRENT_LIST_DIR}/../../docs/*.md)
list(FILTER pages EXCLUDE REGEX "/(architecture|extending)\\.md$")  # These also describe internals.
foreach(page ${pages})
  file(READ ${page} text)
  string(REGEX MATCHALL "(framework|operators|executor|io|estimator)/[a-z0-9_/]+\\.(h|proto)" named "${text}")
  foreach(header ${named})
    if(NOT EXISTS ${prefix}/include/scull/${header})
      message(SEND_ERROR "${page} names ${header}, which is not installed")
    endif()
  endforeach()
endforeach()
if(EXISTS ${prefix}/include/scull/executor/plan/plan.h)
  message(SEND_ERROR "plan.h is internal, but is installed")
endif()
