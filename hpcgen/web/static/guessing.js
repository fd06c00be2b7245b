// Guesses from names and sizes which file belongs in which field. The user sees the guess, and can change it.

const PACKED = /\.(gz|bgz|zst|bz2|xz|zip)$/i;
const COMPANION = /\.(bim|fam|pvar|psam|tfam|tbi|csi|bgi|id)$/i;
const GENOTYPES = /\.(bed|pgen|ped|tped|vcf|bcf|bgen|raw|traw|hmp(\.txt)?)$/i;
const TEXT_TABLE = /\.(csv|tsv|txt|pheno?|sample)$/i;

const plainName = (file) => file.name.replace(PACKED, "");
const stem = (file) => plainName(file).replace(/(\.grm|\.rel)?\.[^.]*$/, "");

export const isCompanion = (file) => COMPANION.test(plainName(file));

/** Return a file's reference, with those of the newest uploads of its stem that go with it. */
export function withCompanions(file, files) {
  const isBeside = (it) => it.reference.upload && isCompanion(it) && stem(it) === stem(file);
  const beside = file.reference.upload && GENOTYPES.test(plainName(file)) ? files.filter(isBeside) : [];
  const wanted = { bed: /\.(bim|fam)$/, pgen: /\.(pvar|psam)$/, tped: /\.tfam$/ }[plainName(file).split(".").pop()];
  const newest = Map.groupBy(beside.filter((it) => wanted?.test(plainName(it))), (it) => it.name);
  return [file, ...[...newest.values()].map(([first]) => first)].map((it) => it.reference);
}

/** Return by keyword the files that seem to be meant, among those that were just added. */
export function guess(files) {
  const added = files.filter((it) => it.isNew && !isCompanion(it));
  const named = (pattern) => added.find((it) => pattern.test(plainName(it)));
  const bySize = added.toSorted((a, b) => b.size - a.size);

  const genotypes = named(GENOTYPES) ?? bySize[0];
  const tables = bySize.filter((it) => it !== genotypes && TEXT_TABLE.test(plainName(it)));
  const model = added.find((it) => it.reference.job);
  const dominance = named(/^w\b/i);
  const largest = bySize.find((it) => ![model, dominance].includes(it) && !GENOTYPES.test(plainName(it)));
  return {
    genotypes,
    pheno: tables.find((it) => /phen|trait/i.test(it.name)) ?? tables[0],
    matrix: named(/^z\b|^example_genes/i) ?? largest,
    dominance_matrix: dominance,
    data: named(/^example_variants/) ?? largest,
    model,
  };
}
