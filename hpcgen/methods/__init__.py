"""Mathematics on arrays: no files and no MPI."""
