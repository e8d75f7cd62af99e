// Preloaded, it spoils rank 1's long messages: $FAULT is corrupts or drops.
#include <cstdlib>
#include <string_view>

#include <mpi.h>

extern "C" int MPI_Isend(const void* data, int count, MPI_Datatype type, int peer, int tag,
                         MPI_Comm world, MPI_Request* request) {
  int rank = 0;
  PMPI_Comm_rank(world, &rank);
  const char* fault = std::getenv("FAULT");
  if (rank == 1 && count > 100'000 && fault != nullptr) {
    static_cast<char*>(const_cast<void*>(data))[count - 1] = 1;
    if (std::string_view(fault) == "drops") peer = MPI_PROC_NULL;
  }
  return PMPI_Isend(data, count, type, peer, tag, world, request);
}
