# A target for each folder. Includes point one way only: up this file.

vicinal_library(core
  SOURCES any_matrix.cpp context.cpp cpu_backend.cpp device.cpp host_memory.cpp
          lazy_library.cpp module.cpp parallel.cpp pipeline.cpp recording.cpp recycler.cpp
          staging.cpp tensor.cpp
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
          entry_pool.cpp file_kind.cpp foreign_formats.cpp heading.cpp lock.cpp mapped_file.cpp
          markup.cpp matrix_market.cpp names.cpp npy.cpp npz.cpp output_file.cpp output_folder.cpp
          output_table.cpp parted_table.cpp png.cpp row.cpp row_values.cpp safetensors.cpp
          sample.cpp table.cpp text.cpp text_stream.cpp time.cpp typed_row.cpp typed_table.cpp
          xml.cpp zip.cpp
  PUBLIC vicinal::core
  PRIVATE ZLIB::ZLIB ${VICINAL_READER_LIBRARIES} $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
target_compile_definitions(vicinal_io PRIVATE ZLIB_CONST ${VICINAL_READER_DEFINITIONS})
target_include_directories(vicinal_io SYSTEM PRIVATE ${VICINAL_READER_INCLUDE_DIRS})

vicinal_library(comm
  SOURCES child_trial.cpp communicator.cpp fetch.cpp job.cpp modules.cpp process_window.cpp processes.cpp
          thread_team.cpp threads.cpp timeout.cpp trials.cpp
  CUDA_SOURCES fetch.cu
  PUBLIC vicinal::io)

vicinal_library(halo
  SOURCES exchange.cpp halo_plan.cpp partition.cpp
  PUBLIC vicinal::comm)

vicinal_library(graph
  SOURCES build_csr.cpp communities.cpp csr.cpp draw_split.cpp edge_features.cpp encoders.cpp
          feature_columns.cpp features.cpp generate.cpp listed_edges.cpp wirings.cpp
          graph.cpp holders.cpp labels.cpp leaks.cpp partitioners.cpp parts.cpp read_dataset.cpp
          renumber.cpp rows.cpp schema.cpp shard.cpp split.cpp stored.cpp
          multilevel/clusters.cpp multilevel/level.cpp multilevel/multilevel.cpp multilevel/refine.cpp
          formats/column_survey.cpp formats/count_line.cpp formats/cross_checks.cpp
          formats/dimacs.cpp formats/edge_array.cpp formats/edge_columns.cpp
          formats/edge_comments.cpp formats/edge_table.cpp formats/feature_table.cpp
          formats/files.cpp formats/gml.cpp formats/graphml.cpp formats/ids.cpp
          formats/listed_graph.cpp formats/metis.cpp formats/mgg.cpp formats/node_keys.cpp formats/node_list.cpp
          formats/node_table.cpp formats/npz_layout.cpp formats/options.cpp formats/pajek.cpp
          formats/cells.cpp formats/edge_task.cpp formats/edge_values.cpp formats/graph_sets.cpp
          formats/named_edges.cpp formats/read_times.cpp formats/typed_folder.cpp
          formats/read_features.cpp formats/read_graph.cpp formats/read_labels.cpp
          formats/read_nodes.cpp formats/read_split.cpp formats/same_files.cpp
          formats/together.cpp formats/write_graph.cpp formats/write_nodes.cpp
  CUDA_SOURCES label_round.cu
  PUBLIC vicinal::halo
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

vicinal_library(ir
  SOURCES elementwise.cpp epilogue.cpp expr.cpp function.cpp gradients.cpp groups.cpp linear.cpp
          places.cpp pruning.cpp region.cpp rewrites.cpp scalar.cpp segments.cpp training.cpp
  PUBLIC vicinal::core)

vicinal_library(compile
  SOURCES cuda_source.cpp fusion.cpp joins.cpp memory_plan.cpp placement.cpp program.cpp
          recompute.cpp regions.cpp stages.cpp
  PUBLIC vicinal::ir)

# Each is a file of nn/models.
set(models gcn sage gin sgc tag gat gatv2 agnn appnp gine transformer gatedgcn pna gcn2 rgcn hgt
    lightgcn mlp)
list(TRANSFORM models REPLACE ".+" "models/\\0.cpp" OUTPUT_VARIABLE model_files)
vicinal_library(nn
  SOURCES architecture.cpp layer.cpp links.cpp network.cpp operators.cpp relations.cpp traced.cpp
          training.cpp traits.cpp ${model_files}
  PUBLIC vicinal::compile vicinal::io
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
list(TRANSFORM models REPLACE ".+" "VICINAL_MODEL(\\0)")
list(JOIN models "\n" models)
file(CONFIGURE OUTPUT generated/models.inc CONTENT "${models}\n")
target_include_directories(vicinal_nn PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)

vicinal_library(kernels
  SOURCES operands.cpp precision.cpp
          adam/adam.cpp adam/reference.cpp
          grouped/grouped.cpp
          loop_nest/cuda_source.cpp loop_nest/loop_nest.cpp loop_nest/narrowed.cpp
          loop_nest/unrolled.cpp
          loss/loss.cpp loss/reference.cpp
          matmul/joined.cpp matmul/matmul.cpp matmul/reference.cpp matmul/streamed_matrix.cpp
          metrics/marks.cpp
          pointwise/pointwise.cpp pointwise/reference.cpp
          reduce/reduce.cpp reduce/reference.cpp
          region/kernel.cpp region/script.cpp
          sample/lists.cpp sample/row_store.cpp sample/sampler.cpp
          sort/sort.cpp
          spmm/blocked.cpp spmm/columns.cpp spmm/cost_model.cpp spmm/dense_blocks.cpp spmm/direct.cpp spmm/halo.cpp
          spmm/local.cpp spmm/plan.cpp spmm/schedule.cpp spmm/sparse_product.cpp
          topology/adjacency.cpp topology/edge_list.cpp topology/fingerprint.cpp
          topology/framework.cpp topology/listed.cpp topology/loops.cpp topology/padded.cpp
          topology/reference.cpp topology/repeats.cpp topology/shard_edges.cpp
          topology/topology.cpp topology/tuner.cpp
  KERNELS adam/cpu.cpp links/cpu.cpp loop_nest/chains.cpp loop_nest/cpu.cpp loop_nest/lanes.cpp
          loss/cpu.cpp matmul/cpu.cpp pointwise/cpu.cpp reduce/cpu.cpp region/cpu.cpp spmm/cpu.cpp
          topology/cpu.cpp
  CUDA_SOURCES gpu_kernel.cpp adam/cuda.cu grouped/cuda.cu links/cuda.cu loop_nest/cuda.cpp
               loss/cuda.cu matmul/cuda.cpp matmul/deep_cuda.cu matmul/tall_cuda.cu metrics/cuda.cu
               pointwise/cuda.cu reduce/cuda.cu region/cuda.cu sample/cuda.cu sort/cuda.cu
               spmm/cuda.cu spmm/dense_cuda.cu spmm/direct_cuda.cu topology/cuda.cu
               topology/fingerprint_cuda.cu
  PUBLIC vicinal::graph vicinal::ir
  PRIVATE ${VICINAL_CBLAS_LIBRARY})
target_include_directories(vicinal_kernels SYSTEM PRIVATE ${VICINAL_CBLAS_INCLUDE_DIR})
target_compile_definitions(vicinal_kernels PUBLIC VICINAL_WITH_CUDNN=$<BOOL:${VICINAL_WITH_CUDNN}>)
if(VICINAL_WITH_CUDNN)
  # Its symbols are hidden, since PyTorch has another release of cudnn-frontend.
  add_library(vicinal_dnn OBJECT kernels/dnn/engines.cpp kernels/dnn/graphs.cpp)
  set_target_properties(vicinal_dnn PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(vicinal_dnn PRIVATE vicinal::core fmt::fmt)
  target_compile_definitions(vicinal_dnn PRIVATE VICINAL_WITH_CUDNN=1)
  target_compile_options(vicinal_dnn PRIVATE -O0)
  target_include_directories(vicinal_dnn SYSTEM
    PRIVATE ${VICINAL_CUDNN_INCLUDE_DIR} ${VICINAL_CUDNN_FRONTEND_INCLUDE_DIR})
  target_sources(vicinal_kernels PRIVATE $<TARGET_OBJECTS:vicinal_dnn>)
endif()
# Hopper prefers this code to any other, which lacks its products.
set_source_files_properties(
  kernels/matmul/deep_cuda.cu kernels/matmul/tall_cuda.cu kernels/spmm/dense_cuda.cu
  PROPERTIES COMPILE_OPTIONS -gencode=arch=compute_90a,code=sm_90a)
set_source_files_properties(kernels/matmul/cpu.cpp PROPERTIES
  COMPILE_DEFINITIONS "${VICINAL_CBLAS_DEFINITIONS}")

vicinal_library(runtime
  SOURCES arrangement.cpp bindings.cpp executable.cpp hazards.cpp lower.cpp lower_dense.cpp
          lower_graph.cpp lower_groups.cpp lower_training.cpp
  CUDA_SOURCES gpu_regions.cpp
  PUBLIC vicinal::compile vicinal::kernels)
if(VICINAL_WITH_CUDA)
  include(${PROJECT_SOURCE_DIR}/cmake/regions.cmake)
endif()

vicinal_library(gnn
  SOURCES aggregator.cpp balance.cpp batches.cpp bound_network.cpp bound_sample.cpp carrying.cpp
          checkpoint.cpp device_features.cpp feature_scale.cpp fit.cpp history.cpp
          label_objective.cpp learner.cpp link_objective.cpp link_scores.cpp memory_estimate.cpp
          metrics.cpp model.cpp name_order.cpp options.cpp pieces.cpp predict.cpp preparation.cpp
          rater.cpp reach.cpp readout.cpp resume.cpp sample_network.cpp sampled_steps.cpp
          stored_view.cpp threshold.cpp traced_runner.cpp trainer.cpp view_shard.cpp views.cpp
  PUBLIC vicinal::nn vicinal::runtime
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

vicinal_library(import
  SOURCES algorithms.cpp array.cpp attention.cpp boxes.cpp call.cpp compiled_model.cpp
          convolution.cpp dequantized.cpp edge_formula.cpp edge_network.cpp edge_tiles.cpp
          epilogue.cpp folds.cpp gathered.cpp graph_ops.cpp indicators.cpp kernel.cpp lower.cpp
          messages.cpp network.cpp plan.cpp product.cpp quantized.cpp read.cpp repeat.cpp rules.cpp
          runner.cpp schedule.cpp sketch.cpp stage.cpp views.cpp weights.cpp
          onnx/functions.cpp onnx/read.cpp onnx/tensors.cpp
          rules/attention.cpp rules/einsum.cpp rules/elementwise.cpp rules/indices.cpp
          rules/quantize.cpp rules/recurrent.cpp rules/reductions.cpp rules/resize.cpp
          rules/control.cpp rules/losses.cpp rules/random.cpp rules/sampling.cpp rules/signals.cpp
          rules/shapes.cpp rules/sorting.cpp rules/windows.cpp
          openvino/bodies.cpp openvino/read.cpp openvino/rules.cpp
          openvino/values.cpp openvino/wiring.cpp openvino/rules/detection.cpp
          openvino/rules/elementwise.cpp openvino/rules/images.cpp openvino/rules/indices.cpp
          openvino/rules/priors.cpp openvino/rules/recurrent.cpp openvino/rules/reductions.cpp
          openvino/rules/shapes.cpp openvino/rules/windows.cpp
  PUBLIC vicinal::runtime)

vicinal_library(fdtd
  SOURCES fdtdz.cpp ghosts.cpp layout.cpp mirror.cpp problem.cpp recorder.cpp reference.cpp
          responses.cpp sampled.cpp slab.cpp solve.cpp tables.cpp kernels/tiling.cpp
          scene/build.cpp scene/entry.cpp scene/materials.cpp scene/mesh.cpp scene/outline.cpp
          scene/pictures.cpp scene/read.cpp scene/read_light.cpp scene/read_solids.cpp
          scene/results.cpp scene/simulate.cpp scene/spectra.cpp scene/structure.cpp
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

vicinal_library(runs
  SOURCES epochs.cpp predict.cpp prediction_tables.cpp problem.cpp profile.cpp progress.cpp
          run_folder.cpp saved_tuning.cpp search.cpp series.cpp session.cpp train.cpp wording.cpp
  PUBLIC vicinal::gnn vicinal::profile
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# These only plan and report, and compile far sooner this way.
foreach(name import nn profile runs)
  target_compile_options(vicinal_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:$<$<CONFIG:Release>:-O1>>)
endforeach()
foreach(name compile fdtd gnn ir runtime)
  target_compile_options(vicinal_${name} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:$<$<CONFIG:Release>:-O2>>)
endforeach()
set_target_properties(vicinal_import PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)

add_library(vicinal_all INTERFACE)
add_library(vicinal::vicinal ALIAS vicinal_all)
set_target_properties(vicinal_all PROPERTIES EXPORT_NAME vicinal)
target_link_libraries(vicinal_all INTERFACE vicinal::runs vicinal::import vicinal::fdtd)
install(TARGETS vicinal_all EXPORT vicinal COMPONENT development)

# The modules ask it where their wheels lie.
if(SKBUILD)
  set(python ${Python_EXECUTABLE})
endif()
find_program(python python3 HINTS ${PROJECT_SOURCE_DIR}/.venv/bin NO_CACHE)

# What is loaded at run time, of which each is left out if its library is not there.
add_custom_target(modules)
foreach(name arrow onednn onnxruntime openvino transports)
  add_subdirectory(${name})
  if(TARGET vicinal_${name})
    add_dependencies(modules vicinal_${name})
  endif()
endforeach()
