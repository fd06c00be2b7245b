"""What lmm, epistasis and pca compute from the whole genome: kinships, components and fits."""
