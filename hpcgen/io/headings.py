"""What the name of a column or a row says about it, in a table of numbers.

Names are compared without their case and punctuation, so `#Chr` is `chr`.
"""

import enum
import itertools
import re
import shlex
from collections.abc import Sequence


class Kind(enum.Enum):
    """The kinds of annotation, which is what stands beside the data and describes them."""

    ID = enum.auto()
    CHROMOSOME = enum.auto()
    POSITION = enum.auto()
    LENGTH = enum.auto()
    DESCRIPTION = enum.auto()


_FEATURE = "gene|transcript|tx|probe|probeset|snp|rs|marker|variant|feature|otu|asv"
_DATABASE = "entrez|ensembl|hugo|hgnc|ncbi|refseq|uniprot|tax"
_SAMPLE = "sample|individual|indiv|ind|subject|patient|animal|line|taxa|genotype|accession|strain"
_PATTERNS = {
    Kind.CHROMOSOME: r"(chr|chrom|chromosome)(name|id|no|number)?|seq(names?|id)|linkagegroup",
    Kind.POSITION: rf"(chr|chrom|phys|physical|genetic|map|bp|cm|{_FEATURE})?"
    r"(start|end|stop|pos|position|coord|coordinate)(pos|position)?(bp|cm|mb)?|bp|cm|mb|tss",
    Kind.LENGTH: rf"(effective|eff|exon|exonic|cds|{_FEATURE})*(length|len)(bp|kb)?|genesize",
    Kind.ID: rf"({_FEATURE}|{_DATABASE})+(id|name|symbol)?s?|[fi]id|idref|symbol|unnamed0",
    Kind.DESCRIPTION: rf"({_FEATURE})?(description|desc|annotation|biotype|strand)|genetype"
    r"|taxonomy|(consensus)?lineage|cytoband|alleles|comments?|notes?|gccontent",
}
_KINDS = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}
_LAST_WORDS_OF_IDS = {"id", "ids", "name", "names", "symbol", "identifier"}
# These could as well be samples, such as the start of a time course or a line of cells.
_POSITIONS_ONLY_BESIDE_A_CHROMOSOME = {"start", "end", "stop", "bp", "cm", "mb", "tss"}

_CORNER = re.compile(r"#?(|(.*id|.*name|sample)s?)", re.I)
_NO_CORNER = re.compile(r".*(acid|lipid|[a-z]{2}oid|hybrid|fluid|liquid|solid)s?", re.I)
_LIKELY_CORNER = re.compile(
    rf"({_SAMPLE}|taxon|species|protein|peptide|metabolite|compound|mirna|cpg|peak|index|row)s?"
    r"|locus|locustag|(hybridization|compositeelement)ref"
)
_CORNER_OF_SAMPLES = re.compile(rf"({_SAMPLE})s?(id|name)?s?|iid")
_ABOUT_SAMPLES = re.compile(
    r"batch|group|class|label|condition|treatment|replicate|rep|time|timepoint|sex|gender|age"
    r"|phenotype|pat|mat|tissue|dose|hour|day|week|year"
)
_OF_DESIGN = re.compile(
    r"(year|yr|season|date|site|loc|location|env|environment|field|trial|exp|experiment|block|rep"
    r"|replicate|replication|batch|plate|run|treatment|trt|visit)+(id|name|no|number|code)?"
)
_HINTS_OF_ANNOTATION = {
    *("id", "entrez", "index", "no", "nr", "num", "number", "rank", "cluster", "module"),
    *("chr", "chrom", "lg", "contig", "scaffold", "pos", "position", "location", "distance"),
    *("start", "end", "stop", "bp", "kb", "mb", "cm", "tss"),
    *("length", "len", "size", "width", "gc", "exons", "mz", "mass", "mw", "peptides"),
    *("maf", "freq", "frequency", "score", "qual", "pvalue", "pval", "padj", "fdr", "fold"),
}
_NAME_OF_A_MARKER = re.compile(
    r"(rs|ax-|(snp|marker)[-_. ]?)\d.*|(chr\w{1,2}[:_]|\d{1,2}:|s\d{1,2}_)\d{4}.*", re.I
)
_NAME_OF_A_GENE = re.compile(
    r"(cg|ilmn_|ens[a-z]*[gt]|(gene|probe|otu|asv)[-_. ]?)\d.*|.*\d_(\w_)?at", re.I
)
_NAME_OF_A_SAMPLE = re.compile(
    rf"(gsm|[sed]rr|hg|na|s|({_SAMPLE}|tissue)[-_. ]?)\d+|(tcga|gtex)[-.].*|.*\.bam", re.I
)


def key_of(name: str) -> str:
    """Return a name's letters and digits, in lower case."""
    return re.sub(r"[\W_]+", "", name.lower())


def words_of(name: str) -> list[str]:
    """Return the words of a name such as Entrez_Gene_Id or geneID, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def is_of_design(name: str) -> bool:
    """Return whether a name ends like that of a year, a site or a block, as Harvest_Year does."""
    words = words_of(name)
    return any(_OF_DESIGN.fullmatch("".join(words[start:])) for start in range(len(words)))


def kind_of(name: str) -> Kind | None:
    """Return the kind of annotation that a name stands for, or None if it is not a known one."""
    key = key_of(name)
    for kind, pattern in _KINDS.items():
        if pattern.fullmatch(key):
            return kind
    words = words_of(name)
    if words and words[-1] in _LAST_WORDS_OF_IDS and not any(map(str.isdigit, words)):
        return Kind.ID
    return None


def kinds_of(names: Sequence[str]) -> list[Kind | None]:
    """Return the kind of each of some neighbouring columns, where one may settle another's."""
    keys = list(map(key_of, names))
    kinds = list(map(kind_of, names))
    if "lg" in keys and Kind.POSITION in kinds:  # a linkage group
        kinds[keys.index("lg")] = Kind.CHROMOSOME
    if Kind.CHROMOSOME in kinds:
        return [
            Kind.LENGTH if key == "width" else kind for key, kind in zip(keys, kinds, strict=True)
        ]
    doubtful = set(_POSITIONS_ONLY_BESIDE_A_CHROMOSOME)
    if {"start", "end"} in map(set, itertools.pairwise(keys)):
        doubtful -= {"start", "end"}
    if "neg" in keys:  # these are controls
        doubtful.add("pos")
    return [None if key in doubtful else kind for key, kind in zip(keys, kinds, strict=True)]


def is_corner(cell: str) -> bool:
    """Return whether a table's first cell shows that its row and its column are both names."""
    if _CORNER.fullmatch(cell) and not _NO_CORNER.fullmatch(cell):
        return True
    return kind_of(cell) in (Kind.ID, Kind.CHROMOSOME)


def is_likely_corner(cell: str) -> bool:
    """Return whether a first cell is a usual one over names, which could also name some data."""
    return bool(_LIKELY_CORNER.fullmatch(key_of(cell)))


def is_corner_of_samples(cell: str) -> bool:
    """Return whether a first cell speaks of samples, which may be those below it or beside it."""
    return bool(_CORNER_OF_SAMPLES.fullmatch(key_of(cell)))


def is_corner_of_features(cell: str) -> bool:
    """Return whether a first cell says that markers, genes or the like are below it."""
    return bool(re.match(f"{_FEATURE}|{_DATABASE}", key_of(cell)))


def describes_samples(name: str) -> bool:
    """Return whether a name is that of a usual fact about samples, such as their batch."""
    return bool(_ABOUT_SAMPLES.fullmatch(key_of(name)))


def hints_at_annotation(name: str) -> bool:
    """Return whether a name has a word that is usual in annotation, and is not numbered."""
    if any(map(str.isdigit, name)):
        return False
    return not _HINTS_OF_ANNOTATION.isdisjoint([key_of(name), *words_of(name)])


def are_markers(names: Sequence[str]) -> bool:
    """Return whether most names are plainly of markers, such as rs17."""
    return _most_match(_NAME_OF_A_MARKER, names)


def are_features(names: Sequence[str]) -> bool:
    """Return whether most names are plainly of markers, or of genes and the like."""
    return are_markers(names) or _most_match(_NAME_OF_A_GENE, names)


def are_samples(names: Sequence[str]) -> bool:
    """Return whether most names are plainly of samples, such as S1 or GSM1234."""
    return _most_match(_NAME_OF_A_SAMPLE, names)


def _most_match(pattern: re.Pattern[str], names: Sequence[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(name)) for name in names) > len(names)


def form_of(name: str) -> str:
    """Return what the names of one series have in common: S1 and S12 are both S0."""
    return re.sub(r"\d+", "0", name)


def is_in_a_series(name: str, others: Sequence[str]) -> bool:
    """Return whether a name is numbered as some of the others are."""
    return any(map(str.isdigit, name)) and form_of(name) in map(form_of, others)


def how_to_leave_out(names: Sequence[str]) -> str:
    """Return the advice that leaves out some columns or rows, as in: add --ignore a,b."""
    if all(name and "," not in name for name in names):
        return f"add --ignore {shlex.quote(','.join(names))}"
    return "name that with a plain word, and give the word to --ignore"
