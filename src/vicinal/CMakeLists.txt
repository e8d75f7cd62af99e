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
  foreach(folder ${VICINAL_CUDA_FOLDERS})
    target_link_options(vicinal_core INTERFACE $<INSTALL_INTERFACE:LINKER:-rpath,${folder}>)
  endforeach()
endif()

vicinal_library(io
  SOURCES byte_stream.cpp cache.cpp cell.cpp chart.cpp choices.cpp csv.cpp decoder.cpp entries.cpp
          entry_pool.cpp file_kind.cpp foreign_formats.cpp heading.cpp lock.cpp mapped_file.cpp markup.cpp
          matrix_market.cpp names.cpp npy.cpp npz.cpp output_file.cpp output_folder.cpp png.cpp
          row.cpp row_values.cpp safetensors.cpp sample.cpp table.cpp text.cpp text_stream.cpp
          xml.cpp zip.cpp
  PUBLIC vicinal::core
  PRIVATE ZLIB::ZLIB $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_definitions(vicinal_io PRIVATE ZLIB_CONST)

vicinal_library(comm
  SOURCES communicator.cpp job.cpp modules.cpp patience.cpp processes.cpp thread_team.cpp threads.cpp
  PUBLIC vicinal::io)

vicinal_library(halo
  SOURCES exchange.cpp fetch.cpp halo_plan.cpp partition.cpp
  CUDA_SOURCES fetch.cu
  PUBLIC vicinal::comm)

vicinal_library(graph
  SOURCES build_csr.cpp communities.cpp csr.cpp feature_columns.cpp features.cpp generate.cpp
          graph.cpp labels.cpp leaks.cpp partitioners.cpp read_dataset.cpp renumber.cpp rows.cpp
          schema.cpp share.cpp split.cpp stored.cpp
          formats/column_survey.cpp formats/count_line.cpp formats/cross_checks.cpp
          formats/dimacs.cpp formats/edge_array.cpp formats/edge_columns.cpp
          formats/edge_comments.cpp formats/edge_table.cpp formats/feature_table.cpp
          formats/files.cpp formats/gml.cpp formats/graphml.cpp formats/ids.cpp
          formats/listed_graph.cpp formats/metis.cpp formats/mgg.cpp formats/node_keys.cpp
          formats/node_table.cpp formats/npz_layout.cpp formats/options.cpp formats/pajek.cpp
          formats/read_features.cpp formats/read_graph.cpp formats/read_labels.cpp
          formats/read_nodes.cpp formats/read_split.cpp formats/write_graph.cpp
          formats/write_nodes.cpp
  CUDA_SOURCES ballot.cu
  PUBLIC vicinal::halo
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

vicinal_library(ops
  SOURCES operands.cpp precision.cpp
          adam/adam.cpp adam/reference.cpp
          aggregate/aggregate.cpp aggregate/cost_model.cpp aggregate/dense_blocks.cpp
          aggregate/dense_gather.cpp aggregate/direct.cpp
          aggregate/extreme_gradient.cpp aggregate/gather_plan.cpp aggregate/gatherer.cpp
          aggregate/halo_gather.cpp aggregate/normalization.cpp aggregate/reference.cpp
          aggregate/schedule.cpp aggregate/sparse_product.cpp aggregate/streamed.cpp
          aggregate/tuner.cpp
          attention/attention.cpp attention/reference.cpp attention/repeats.cpp
          edges/edges.cpp edges/reference.cpp
          formula/cuda_source.cpp formula/expr.cpp formula/formula.cpp formula/places.cpp
          formula/unrolled.cpp
          listed/edge_list.cpp listed/fingerprint.cpp listed/listed.cpp
          loss/loss.cpp loss/reference.cpp
          matmul/matmul.cpp matmul/reference.cpp matmul/streamed_matrix.cpp
          pointwise/pointwise.cpp pointwise/reference.cpp
          reduce/reduce.cpp reduce/reference.cpp
          sort/sort.cpp
  KERNELS adam/cpu.cpp aggregate/cpu.cpp attention/cpu.cpp dense_attention/cpu.cpp edges/cpu.cpp
          formula/cpu.cpp listed/cpu.cpp loss/cpu.cpp matmul/cpu.cpp pointwise/cpu.cpp reduce/cpu.cpp
  CUDA_SOURCES adam/cuda.cu aggregate/cuda.cu aggregate/dense_cuda.cu aggregate/direct_cuda.cu
               attention/cuda.cu edges/cuda.cu formula/cuda.cpp listed/cuda.cu
               listed/fingerprint_cuda.cu loss/cuda.cu matmul/cuda.cpp pointwise/cuda.cu
               reduce/cuda.cu sort/cuda.cu
  PUBLIC vicinal::graph
  PRIVATE ${VICINAL_CBLAS_LIBRARY})
target_include_directories(vicinal_ops SYSTEM PRIVATE ${VICINAL_CBLAS_INCLUDE_DIR})
target_compile_definitions(vicinal_ops
  PUBLIC VICINAL_WITH_CUDNN=$<BOOL:${VICINAL_CUDNN_INCLUDE_DIR}>)
if(VICINAL_CUDNN_INCLUDE_DIR)
  target_sources(vicinal_ops PRIVATE ops/dnn/attention.cpp ops/dnn/convolution.cpp
                 ops/dnn/descriptor.cpp ops/dnn/engines.cpp ops/dnn/graph.cpp)
  target_include_directories(vicinal_ops SYSTEM PRIVATE ${VICINAL_CUDNN_INCLUDE_DIR})
endif()
# Hopper prefers this code to any other, which lacks its products.
set_source_files_properties(ops/aggregate/dense_cuda.cu PROPERTIES
  COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
set_source_files_properties(ops/matmul/cpu.cpp PROPERTIES
  COMPILE_DEFINITIONS "${VICINAL_CBLAS_DEFINITIONS}")

vicinal_library(program
  SOURCES edge_ops.cpp gradients.cpp linear_ops.cpp memory_plan.cpp op_graph.cpp passes.cpp
          pick_rows.cpp pointwise_ops.cpp program.cpp training_ops.cpp
  PUBLIC vicinal::ops)

vicinal_library(gnn
  SOURCES architecture.cpp balance.cpp checkpoint.cpp device_features.cpp feature_scale.cpp
          history.cpp layers.cpp memory_estimate.cpp metrics.cpp model.cpp name_order.cpp
          objective.cpp predict.cpp preparation.cpp propagation.cpp readout.cpp recipe.cpp resume.cpp
          scored_nodes.cpp trainer.cpp
  PUBLIC vicinal::program
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

vicinal_library(import
  SOURCES algorithms.cpp array.cpp attention.cpp call.cpp compiled_model.cpp convolution.cpp
          folds.cpp graph_ops.cpp kernel.cpp lower.cpp messages.cpp network.cpp plan.cpp product.cpp
          read.cpp rules.cpp runner.cpp sketch.cpp stage.cpp tail.cpp views.cpp weights.cpp
          onnx/functions.cpp onnx/read.cpp onnx/tensors.cpp
          rules/attention.cpp rules/einsum.cpp rules/elementwise.cpp rules/indices.cpp
          rules/quantize.cpp rules/recurrent.cpp rules/reductions.cpp rules/resize.cpp
          rules/shapes.cpp rules/windows.cpp
          openvino/bodies.cpp openvino/read.cpp openvino/rules.cpp
          openvino/values.cpp openvino/wiring.cpp openvino/rules/detection.cpp
          openvino/rules/elementwise.cpp openvino/rules/images.cpp openvino/rules/indices.cpp
          openvino/rules/priors.cpp openvino/rules/recurrent.cpp openvino/rules/reductions.cpp
          openvino/rules/shapes.cpp openvino/rules/windows.cpp
  PUBLIC vicinal::program)

vicinal_library(fdtd
  SOURCES fdtdz.cpp ghosts.cpp layout.cpp problem.cpp recorder.cpp reference.cpp slab.cpp solve.cpp
          tables.cpp kernels/tiling.cpp
          scene/build.cpp scene/entry.cpp scene/mesh.cpp scene/pictures.cpp scene/read.cpp
          scene/read_solids.cpp scene/results.cpp scene/simulate.cpp scene/spectra.cpp
          scene/structure.cpp
  KERNELS kernels/cpu.cpp
  CUDA_SOURCES kernels/cuda.cu
  PUBLIC vicinal::halo
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
# Its vectors pass only between functions that are inlined.
set_property(SOURCE fdtd/kernels/cpu.cpp APPEND PROPERTY COMPILE_OPTIONS -Wno-psabi)

vicinal_library(profile
  SOURCES ceilings.cpp findings.cpp json.cpp log.cpp owners.cpp page.cpp plot.cpp profile.cpp
          profiler.cpp recorder.cpp resource.cpp table.cpp timeline.cpp
  KERNELS cpu_probes.cpp
  CUDA_SOURCES gpu/probe_kernels.cu gpu/probes.cpp gpu/runtime.cpp
  PUBLIC vicinal::io
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_definitions(vicinal_profile
  PUBLIC VICINAL_WITH_CUPTI=$<BOOL:${VICINAL_CUPTI_INCLUDE_DIR}>)
if(VICINAL_CUPTI_INCLUDE_DIR)
  target_sources(vicinal_profile
    PRIVATE profile/gpu/activity.cpp profile/gpu/counters.cpp profile/gpu/range_counter.cpp)
  target_include_directories(vicinal_profile SYSTEM PRIVATE ${VICINAL_CUPTI_INCLUDE_DIR})
endif()

# These only plan and report, and compile far sooner this way.
foreach(name import profile)
  target_compile_options(vicinal_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:$<$<CONFIG:Release>:-O1>>)
endforeach()
foreach(name fdtd gnn)
  target_compile_options(vicinal_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:$<$<CONFIG:Release>:-O2>>)
endforeach()
set_target_properties(vicinal_import PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

add_library(vicinal_all INTERFACE)
add_library(vicinal::vicinal ALIAS vicinal_all)
set_target_properties(vicinal_all PROPERTIES EXPORT_NAME vicinal)
target_link_libraries(vicinal_all INTERFACE vicinal::gnn vicinal::import vicinal::fdtd
                                            vicinal::profile)
install(TARGETS vicinal_all EXPORT vicinal COMPONENT development)

add_subdirectory(transports)
