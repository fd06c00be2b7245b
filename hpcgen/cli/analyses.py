"""The commands epistasis, similarity, kinship, lmm, predict and pca."""

from typing import Any

import click

from hpcgen.api import commands
from hpcgen.cli.declaring import Command, show_forecast, taking
from hpcgen.run.options import Launch


@taking(commands.OPTIONS["epistasis"])
@click.command(
    cls=Command, epilog="mpiexec -n 4 hpcgen epistasis --bfile study --top 1000 --out hits"
)
@click.pass_obj
def epistasis(launch: Launch, **keywords: Any) -> None:
    """Test every pair, triple or quadruple of variants for interaction.

    Writes PREFIX.tsv, best first, and PREFIX.clumps.tsv, with PREFIX.json and PREFIX.log. If a
    run is stopped or killed, the same command resumes it, on any number of ranks.
    """
    show_forecast(commands.epistasis(launch, keywords).summary, keywords)


@taking(commands.OPTIONS["similarity"])
@click.command(
    cls=Command,
    epilog="mpiexec -n 4 hpcgen similarity --bfile study --metric ccc --threshold 0.7 --out edges",
)
@click.pass_obj
def similarity(launch: Launch, **keywords: Any) -> None:
    """Compare every pair or triple of vectors: the rows of a matrix, or variants.

    Writes the edge list PREFIX.tsv, highest first, with PREFIX.json and PREFIX.log. If a run is
    stopped or killed, the same command resumes it, on any number of ranks.
    """
    show_forecast(commands.similarity(launch, keywords).summary, keywords)


@taking(commands.OPTIONS["kinship"])
@click.command(
    cls=Command, epilog="hpcgen kinship --bfile study --kinds a,d,aa,ad,da,dd --out kinship"
)
@click.pass_obj
def kinship(launch: Launch, **keywords: Any) -> None:
    """Compute relationship matrices between all samples.

    Writes PREFIX.h5, or another program's files, with PREFIX.json and PREFIX.log. If a run is
    stopped or killed, the same command resumes it, on any number of ranks.
    """
    show_forecast(commands.kinship(launch, keywords).summary, keywords)


@taking(commands.OPTIONS["lmm"])
@click.command(
    cls=Command, epilog="hpcgen lmm --bfile study --covar covariates.tsv --loco --out gwas"
)
@click.pass_obj
def lmm(launch: Launch, **keywords: Any) -> None:
    """Fit a linear mixed model, and test each variant under it.

    Without --kinship, the kinship is computed. Writes PREFIX.tsv, best first, and
    PREFIX.variance.tsv, with PREFIX.json and PREFIX.log. If a run is stopped or killed, the same
    command resumes it, on any number of ranks.
    """
    show_forecast(commands.lmm(launch, keywords).summary, keywords)


@taking(commands.OPTIONS["predict"])
@click.command(
    cls=Command, epilog="hpcgen predict --vcf lines.vcf.gz --pheno yield.csv --folds 10 --out gebv"
)
@click.pass_obj
def predict(launch: Launch, **keywords: Any) -> None:
    """Predict the breeding value of every genotyped sample, by GBLUP.

    Without --kinship, the kinship is computed. Writes PREFIX.tsv and PREFIX.variance.tsv, with
    PREFIX.json and PREFIX.log. If a run is stopped or killed, the same command resumes it, on any
    number of ranks.
    """
    show_forecast(commands.predict(launch, keywords).summary, keywords)


@taking(commands.OPTIONS["pca"])
@click.command(cls=Command, epilog="hpcgen pca --bfile study --maf 0.01 --components 20 --out pcs")
@click.pass_obj
def pca(launch: Launch, **keywords: Any) -> None:
    """Find the principal components of the samples.

    Writes PLINK 2's PREFIX.eigenvec and PREFIX.eigenval, with PREFIX.json and PREFIX.log. If a
    run is stopped or killed, the same command resumes it, on any number of ranks.
    """
    show_forecast(commands.pca(launch, keywords).summary, keywords)
