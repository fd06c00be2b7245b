// Guesses from names and sizes which file belongs in which field. The user sees the guess, and can change it.

const PACKED = /\.(gz|bgz|zst|bz2|xz|zip)$/i;
const COMPANION = /\.(bim|fam|pvar|psam|tfam|tbi|csi|bgi|id)$/i;
const GENOTYPES = /\.(bed|pgen|ped|tped|vcf|bcf|bgen|raw|traw|hmp(\.txt)?)$/i;
const TEXT_TABLE = /\.(csv|tsv|txt|pheno?|sample)$/i;

const plainName = (file) => file.name.replace(PACKED, "");

export const isCompanion = (file) => COMPANION.test(plainName(file));

/** Return by keyword the files that seem to be meant, among those that this page has added. */
export function guess(files) {
  const latestFirst = files.filter((it) => it.addedAt && !isCompanion(it)).sort((a, b) => b.addedAt - a.addedAt || b.size - a.size);
  const added = latestFirst.filter((file) => latestFirst.find((it) => it.name === file.name) === file);
  const named = (pattern) => added.find((it) => pattern.test(plainName(it)));

  const genotypes = named(GENOTYPES) ?? added.toSorted((a, b) => b.size - a.size)[0];
  const tables = added.filter((it) => it !== genotypes && TEXT_TABLE.test(plainName(it)));
  const model = added.find((it) => it.reference.job);
  const dominance = named(/^w\b/i);
  const latest = added.find((it) => ![model, dominance].includes(it) && !GENOTYPES.test(plainName(it)));
  return {
    genotypes,
    pheno: tables.find((it) => /phen|trait/i.test(it.name)) ?? tables[0],
    matrix: named(/^z\b|^example_genes/i) ?? latest,
    dominance_matrix: dominance,
    data: named(/^example_variants/) ?? latest,
    model,
  };
}
