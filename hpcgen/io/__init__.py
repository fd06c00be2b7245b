"""Readers and writers of files.

Most kinds of input have one module to start from, and others that serve it:

- Genotypes: `formats` chooses the reader, and `genotypes` has the types that all readers return.
  The readers are `plink`, `ped`, `pgen`, `vcf`, `bcf`, `bgen`, `hdf5` and the package `markers`.
  Those of formats that may hold dosages share `sites`, `dosages` and `conclusions`.
- Traits and covariates: `traits` and `covariates` open a table through `sample_tables`. That finds
  the header with `sample_layouts` and the IDs with `id_columns`. `sample_columns` then says what
  each cell means.
- Lists of samples, variants, pairs and ranges: `lists`.
- Matrices of numbers: `matrices` reads one from start to end, and `values` reads one in any order.
  For text, `text_matrices` finds the table with `table_bounds`, and tells its data from annotation
  with `matrix_columns`, `totals` and `matrix_doubts`.
- Kinship matrices: `relationships` reads them, and `kinship` writes them.
- Examples for `smurf`: `example_sources`.

Beneath them all, `text` yields a file's lines, `tables` splits lines into cells, and `numbers`
parses a cell. `tsv` writes result tables, and `result_tables` reads them back.
"""
