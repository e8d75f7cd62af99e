# A target for each folder. Includes point one way only: up this file.

vicinal_library(core
  SOURCES any_matrix.cpp context.cpp cpu_backend.cpp device.cpp host_memory.cpp
          lazy_library.cpp parallel.cpp pipeline.cpp tensor.cpp
  CUDA_SOURCES cuda_backend.cpp
  PUBLIC OpenMP::OpenMP_CXX
  PRIVATE ${CMAKE_DL_LIBS})
target_compile_features(vicinal_core PUBLIC cxx_std_20)
target_include_directories(vicinal_core
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src> $<INSTALL_INTERFACE:include>)
target_compile_definitions(vicinal_core PUBLIC VICINAL_WITH_CUDA=$<BOOL:${VICINAL_WITH_CUDA}>)
if(VICINAL_WITH_CUDA)
  target_link_libraries(vicinal_core PUBLIC CUDA::cudart_static)
  # For the libraries that are opened at their first call.
  target_link_options(vicinal_core
    INTERFACE $<INSTALL_INTERFACE:LINKER:-rpath,${CUDAToolkit_LIBRARY_DIR}>)
endif()

vicinal_library(io
  SOURCES byte_stream.cpp chart.cpp choices.cpp csv.cpp decoder.cpp entries.cpp entry_pool.cpp
          file_kind.cpp heading.cpp lock.cpp mapped_file.cpp matrix_market.cpp names.cpp npy.cpp
          npz.cpp output_file.cpp output_folder.cpp row.cpp safetensors.cpp sample.cpp table.cpp
          text.cpp text_stream.cpp zip.cpp
  PUBLIC vicinal::core
  PRIVATE ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

vicinal_library(comm
  SOURCES communicator.cpp job.cpp modules.cpp patience.cpp processes.cpp thread_team.cpp threads.cpp
  PUBLIC vicinal::io)

vicinal_library(halo
  SOURCES exchange.cpp fetch.cpp halo_plan.cpp partition.cpp
  CUDA_SOURCES fetch.cu
  PUBLIC vicinal::comm)

vicinal_library(graph
  SOURCES build_csr.cpp communities.cpp csr.cpp features.cpp generate.cpp graph.cpp labels.cpp
          partitioners.cpp read_dataset.cpp share.cpp split.cpp stored.cpp
          formats/edge_array.cpp formats/edge_columns.cpp formats/edge_table.cpp formats/files.cpp
          formats/ids.cpp formats/metis.cpp formats/mgg.cpp formats/node_table.cpp
          formats/npz_layout.cpp formats/options.cpp formats/read_features.cpp
          formats/read_graph.cpp formats/read_labels.cpp formats/read_nodes.cpp
          formats/read_split.cpp formats/write_graph.cpp formats/write_nodes.cpp
  CUDA_SOURCES ballot.cu
  PUBLIC vicinal::halo
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

vicinal_library(ops
  SOURCES operands.cpp precision.cpp
          adam/adam.cpp adam/cpu.cpp
          aggregate/aggregate.cpp aggregate/cpu.cpp aggregate/gather_plan.cpp
          aggregate/cost_model.cpp aggregate/direct.cpp aggregate/extreme_gradient.cpp
          aggregate/gatherer.cpp
          aggregate/halo_gather.cpp aggregate/normalization.cpp aggregate/schedule.cpp
          aggregate/sparse_product.cpp aggregate/streamed.cpp aggregate/tuner.cpp
          attention/attention.cpp attention/cpu.cpp
          edges/edges.cpp edges/cpu.cpp
          listed/listed.cpp listed/cpu.cpp listed/edge_list.cpp listed/fingerprint.cpp
          loss/loss.cpp loss/cpu.cpp
          matmul/matmul.cpp matmul/cpu.cpp matmul/streamed_matrix.cpp
          pointwise/pointwise.cpp pointwise/cpu.cpp
          reduce/reduce.cpp reduce/cpu.cpp
          adam/reference.cpp aggregate/reference.cpp attention/reference.cpp edges/reference.cpp
          loss/reference.cpp matmul/reference.cpp pointwise/reference.cpp reduce/reference.cpp
  CUDA_SOURCES adam/cuda.cu aggregate/cuda.cu aggregate/direct_cuda.cu attention/cuda.cu
               edges/cuda.cu listed/cuda.cu loss/cuda.cu matmul/cuda.cpp pointwise/cuda.cu
               reduce/cuda.cu
  PUBLIC vicinal::graph
  PRIVATE ${VICINAL_CBLAS_LIBRARY})
target_include_directories(vicinal_ops SYSTEM PRIVATE ${VICINAL_CBLAS_INCLUDE_DIR})
set_source_files_properties(ops/matmul/cpu.cpp PROPERTIES
  COMPILE_DEFINITIONS "${VICINAL_CBLAS_DEFINITIONS}")

vicinal_library(program
  SOURCES edge_ops.cpp gradients.cpp linear_ops.cpp memory_plan.cpp op_graph.cpp passes.cpp
          pointwise_ops.cpp program.cpp training_ops.cpp
  PUBLIC vicinal::ops)

vicinal_library(gnn
  SOURCES architecture.cpp checkpoint.cpp device_features.cpp history.cpp layers.cpp
          memory_estimate.cpp metrics.cpp model.cpp objective.cpp predict.cpp propagation.cpp
          readout.cpp recipe.cpp resume.cpp trainer.cpp
  PUBLIC vicinal::program
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

add_library(vicinal_all INTERFACE)
add_library(vicinal::vicinal ALIAS vicinal_all)
set_target_properties(vicinal_all PROPERTIES EXPORT_NAME vicinal)
target_link_libraries(vicinal_all INTERFACE vicinal::gnn)
install(TARGETS vicinal_all EXPORT vicinal COMPONENT development)

add_subdirectory(transports)
