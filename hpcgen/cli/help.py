"""Our commands: --help has the options in groups and an example, and all ranks must agree."""

import re
from pathlib import Path
from typing import Any

import click

from hpcgen.runtime.agreement import require_same_options

_OWN = "Options"
_GROUPS = {
    "Input": "bfile pfile file tfile vcf h5 matrix comet shape dominance_matrix data label "
    "label_file id ignore config",
    "Trait and model": "pheno pheno_name missing_phenotype trait covar covar_name "
    "categorical kinship",
    "Folds": "folds fold fold_file group cytobands chrom pos",
    _OWN: "",
    "Clumps": "clump_kb clump_r2 clump_top",
    "PLINK's files": "plink_output epi2",
    "Filters": "keep remove extract exclude chr autosomes mind geno hwe maf",
    "Output and running": "out quiet threads memory device seed dry_run time_limit restart "
    "grid phase help",
}
_HUGE = re.compile(r"<=\d{9,}")  # an upper limit that nobody meets
_GROUP_OF = {
    name.replace("_", "-"): title for title, names in _GROUPS.items() for name in names.split()
}
_PER_RANK = "quiet threads memory device time_limit restart".split()  # these change no result


class Command(click.Command):
    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, if every rank was given the same. Only rank 0's paths are read."""
        options: dict[str, object] = {"the command": self.name}
        for name, value in ctx.params.items():
            values = value if isinstance(value, tuple) else (value,)
            if name not in _PER_RANK:
                shown = ["a path" if isinstance(item, Path) else item for item in values]
                options[f"--{name.replace('_', '-')}"] = shown
        require_same_options(ctx.obj.comm, options)
        return super().invoke(ctx)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        groups: dict[str, list[tuple[str, str]]] = {title: [] for title in _GROUPS}
        for option in self.get_params(ctx):
            if isinstance(option, click.Option) and (record := option.get_help_record(ctx)):
                groups[_GROUP_OF.get(option.opts[-1][2:], _OWN)].append(
                    (record[0], _HUGE.sub("", record[1]))
                )
        for title, records in groups.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records, col_max=26)

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        label, _, example = (self.epilog or "").partition(" ")
        formatter.write(f"\n{label}\n  {example}\n")


class Group(click.Group):
    command_class = Command
    format_epilog = Command.format_epilog

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """In their own order, and each with its whole first sentence."""
        with formatter.section("Commands"):
            formatter.write_dl(
                [(name, own.get_short_help_str(200)) for name, own in self.commands.items()]
            )
