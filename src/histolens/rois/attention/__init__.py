"""The visual attention model of Gutiérrez et al. (2011): maps, regions, energies and search."""
