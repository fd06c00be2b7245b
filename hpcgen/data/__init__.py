"""From input options to the genotypes, traits and covariates that an analysis works on."""
