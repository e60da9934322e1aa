package defaults

// BatonListings is how many listings in a row must lack the baton before it is called missing.
// One can miss it while it is renamed, and a busy owner renames it many times a second.
const BatonListings = 8
