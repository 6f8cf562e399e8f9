/*
 * The layer's source defines MPI_X and calls PMPI_X, as any PMPI tool does. But link/entries.c has
 * both those symbols, so to the linker the two are layer_MPI_X and next_MPI_X.
 */
#ifndef WEIR_MPI_LINK_NAMES_H
#define WEIR_MPI_LINK_NAMES_H

#include "link/entries.h"

#define PRAGMA(text) _Pragma(#text)
#define WRAPPED(name)                                                                              \
    PRAGMA(redefine_extname name layer_##name) PRAGMA(redefine_extname P##name next_##name)
#include "link/wrapped.h"

#endif
