# The example chip, built as a chip maker would: on its own, against the installed header.
enable_language(C)
set(prefix ${CMAKE_CURRENT_BINARY_DIR}/prefix)
set(toy ${CMAKE_CURRENT_BINARY_DIR}/toy)
set(example ${PROJECT_SOURCE_DIR}/examples/chip)
add_custom_command(
  OUTPUT ${toy}/libscull_toy.so
  COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component chip_header --prefix ${prefix}
  COMMAND ${CMAKE_COMMAND} -S ${example} -B ${toy} -G ${CMAKE_GENERATOR} -DCMAKE_BUILD_TYPE=Release
          -DCMAKE_PREFIX_PATH=${prefix}
  COMMAND ${CMAKE_COMMAND} --build ${toy} --clean-first
  DEPENDS ${example}/toy_chip.c ${example}/CMakeLists.txt
          ${PROJECT_SOURCE_DIR}/executor/chip/scull_chip.h)
add_custom_target(toy_chip DEPENDS ${toy}/libscull_toy.so)

add_library(faulty_chip MODULE faulty_chip.cc ${example}/toy_chip.c)
target_include_directories(faulty_chip PRIVATE ${SCULL_INCLUDE_DIR})
set_source_files_properties(${example}/toy_chip.c PROPERTIES
  COMPILE_DEFINITIONS scull_chip=toy_chip COMPILE_OPTIONS "-std=c99;-pedantic;-O2")

# The same chip, built against the header of Scull 0.1.0, whose structs are shorter.
configure_file(${example}/toy_chip.c first_toy_chip.c COPYONLY)
add_library(first_chip MODULE ${CMAKE_CURRENT_BINARY_DIR}/first_toy_chip.c)
target_include_directories(first_chip PRIVATE version1)
set_target_properties(first_chip PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

add_dependencies(tools_test toy_chip faulty_chip first_chip)
target_compile_definitions(tools_test PRIVATE SCULL_TOY_CHIP="${toy}/libscull_toy.so"
                                              SCULL_FIRST_CHIP="$<TARGET_FILE:first_chip>"
                                              SCULL_FAULTY_CHIP="$<TARGET_FILE:faulty_chip>")
