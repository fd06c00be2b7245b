#!/usr/bin/env bash
# Every method on simulated data, on two ranks, with their reports. It writes to this folder.
set -euo pipefail

show() { echo "+ $*" && "$@" --quiet; }
analyse() { show mpiexec -n 2 hpcgen "$@" --restart; }

show hpcgen simulate genotypes --samples 2000 --variants 10000 --missing 0.01 --effect 1.2 --out study
show hpcgen simulate matrix --vectors 5000 --fields 300 --planted 5 --out genes
show hpcgen simulate imbalanced --rows 50000 --positives 200 --out rare

echo "+ hpcgen inspect --bfile study" && hpcgen inspect --bfile study
analyse epistasis --bfile study --top 1000 --out epistasis
analyse similarity --h5 genes.h5 --metric pearson --threshold 0.5 --histogram --modules --out similarity
analyse kinship --bfile study --kinds a,d,aa --out kinship
analyse lmm --bfile study --kinship kinship.h5 --kinds a --out lmm
analyse predict --bfile study --kinship kinship.h5 --kinds a --folds 10 --out predict
analyse pca --bfile study --components 4 --out pca
analyse smurf cv --data rare.h5 --parts 10 --out smurf

for name in epistasis similarity kinship lmm predict pca smurf; do
    show hpcgen report "$name"
done

echo && grep Planted study.log && echo "The best pairs found:"
awk -F '\t' 'NR <= 4 { printf "%-9s %-9s %12s %15s\n", $3, $9, $15, $20 }' epistasis.tsv
echo && echo "Open the reports in a browser:" && ls "$PWD"/*.html
echo && echo "To run your own files from a browser: pip install '.[web]' && hpcgen serve"
