# cmake -S examples/cpp -B example -DCMAKE_PREFIX_PATH=WHERE_VICINAL_IS_INSTALLED
cmake_minimum_required(VERSION 3.22)
project(train_gcn LANGUAGES CXX)

find_package(vicinal REQUIRED)
add_executable(train_gcn train_gcn.cpp)
target_link_libraries(train_gcn PRIVATE vicinal::vicinal)
