"""What lmm, predict, epistasis and pca compute from the genome: kinships, components and fits."""
