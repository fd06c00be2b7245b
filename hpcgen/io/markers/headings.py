"""What the headings of a table's columns, or the names of its first rows, usually mean."""

import enum
import re


class Field(enum.Enum):
    """A thing that a table may say about each marker or each sample, beside the calls."""

    NAME = enum.auto()
    # Of markers:
    CHROMOSOME = enum.auto()
    POSITION = enum.auto()
    ALLELES = enum.auto()  # as in A/G
    COUNTED_ALLELE = enum.auto()
    OTHER_ALLELE = enum.auto()
    # Of samples:
    FAMILY = enum.auto()
    SEX = enum.auto()
    TRAIT = enum.auto()


Labels = dict[Field, list[str]]  # each list has a cell for each row, or for each column

# The patterns are matched against the whole of key(heading).
_NAMING = "(s|id|ids|name|names|no|code)?"
MARKER = re.compile(f"(marker|snp|rs|refsnp|locus|loci|variant|probe|probeset|site){_NAMING}")
SAMPLE = re.compile(
    "iid|gid|(taxa|taxon|sample|line|ind|indiv|individual|accession|animal|germplasm|cultivar"
    f"|variety|entry|strain|subject|plant|clone|hybrid|mouse|person|patient){_NAMING}"
)
NAME = re.compile(f"|{MARKER.pattern}|{SAMPLE.pattern}|(.*id|.*name|gene|feature|genotype)s?|idref")
ROW_NUMBER = re.compile("|x|index|no|n|row|unnamed0")
CHROMOSOME = re.compile(
    f"(chr|chrom|chromosome?|lg|linkagegroup|contig|scaffold|seq)({_NAMING}|number|num|nr)"
)
POSITION = re.compile(
    "(chr|chrom|map|snp|genetic|physical|phys|gen)?"
    "((pos|position|location|coordinate|distance|dist)(in)?(bp|cm|mb|mbp)?"
    "|(bp|cm|mb|mbp)(pos|position)?|centimorgans?|basepairs?|start)|mapinfo"
)
ALLELES = re.compile("alleles?|snpalleles|refalt")
ONE_ALLELE = re.compile("(ref|alt|reference|alternate|major|minor)(allele)?|allele[012ab]|a[012]")
TOTAL = re.compile("(grand|row|col|column)?(totals?|sums?|means?|average)")
UNUSED_IN_HAPMAP = re.compile("strand|assembly|center|(prot|assay|panel)lsid|panel|qccode")
# These head what is surely no call, even where the values could be calls.
OTHER_ANNOTATION = re.compile(
    "(maf|af|freq|frequency|allelefreq|allelefrequency|callrate|missing|missingness|nmiss|het"
    "|heterozygosity|pic|hwe|info|qual|quality|filter|strand|length|end|description|type"
    "|sex|gender|pat|mat|sire|dam|father|mother|family|fam|pop|population|subpop|group|cluster"
    "|generation|batch|plate|rep|replicate|block|year|status|class|label|phenotype|pheno|trait"
    "|affected|affection|disease|casecontrol|treatment|subpopulation|cohort|environment|env"
    "|comment|note|remark|assembly|imputed)(s|id|name|code|status)?"
)


def key(heading: str) -> str:
    """Return a heading in lower case, with only its letters and digits."""
    return re.sub(r"[\W_]", "", heading.lower())


def says(pattern: re.Pattern[str], heading: str) -> bool:
    """Return whether a heading is one of those that a pattern of this module lists."""
    return bool(pattern.fullmatch(key(heading)))
