# Checks, by NM, that LIBRARY defines for others exactly the functions that HEADER declares.

execute_process(COMMAND ${NM} -D --defined-only ${LIBRARY} OUTPUT_VARIABLE listing
                COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^ \n]+\n" exported "${listing}")
list(TRANSFORM exported STRIP)
list(SORT exported)

file(STRINGS ${HEADER} declarations REGEX "^[A-Za-z].* scull_[a-z_]+\\(")
string(REGEX MATCHALL "scull_[a-z_]+" declared "${declarations}")
list(SORT declared)

if(NOT declared OR NOT exported STREQUAL declared)
  message(FATAL_ERROR "exported: ${exported}\ndeclared: ${declared}")
endif()
