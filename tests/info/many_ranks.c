/* The rounds and the tables of jobs that are too large to start here. */
#include "complain.h"
#include "pairs.h"
#include "rounds.h"

#include <stdlib.h>
#include <string.h>

enum { RANKS = 256, IN_A_NODE = 8 };

static void require(bool holds, const char *what)
{
    if (!holds)
        fail(EXIT_FAILURE, "it is not so that %s", what);
}

static void check_rounds(const int *leaders, int ranks)
{
    rounds_t *all = allocate_zeros(ranks, sizeof *all);
    int(*meetings)[RANKS] = allocate_zeros(RANKS, sizeof *meetings);
    for (int rank = 0; rank < ranks; rank++)
        all[rank] = rounds_make(leaders, ranks, rank);
    for (int round = 0; round < all->in_a_node + all->between_nodes; round++)
        for (int rank = 0; rank < ranks; rank++) {
            int partner = rounds_partner(&all[rank], round);
            if (partner == NO_PARTNER)
                continue;
            require(rounds_partner(&all[partner], round) == rank, "partners agree");
            require((leaders[rank] == leaders[partner]) == (round < all->in_a_node),
                    "the pairs within nodes come first");
            if (round >= all->in_a_node && leaders[rank] == rank && leaders[partner] == partner)
                require(rounds_nodes_unmet(all, round - all->in_a_node) > 0,
                        "two nodes have met once none is said to be unmet");
            meetings[rank][partner]++;
        }
    for (int i = 0; i < ranks * ranks; i++)
        require(meetings[i / ranks][i % ranks] == (i / ranks != i % ranks), "each pair meets once");
}

/* Each node has two islands of four ranks. */
static void check_table(void)
{
    enum { FAR, IN_THE_NODE, IN_THE_ISLAND };
    unsigned char *matrix = allocate_zeros(RANKS, RANKS);
    for (int i = 0; i < RANKS * RANKS; i++)
        if (i / RANKS / IN_A_NODE == i % RANKS / IN_A_NODE)
            matrix[i] = i / RANKS / 4 == i % RANKS / 4 ? IN_THE_ISLAND : IN_THE_NODE;
    const char *starts[] = {"0-7 8-255 x 8-15 0-7,16-255 x ", "0-3 4-7 x 4-7 0-3 x ",
                            "0-3 0-3 x 4-7 4-7 x "};
    for (int label = FAR; label <= IN_THE_ISLAND; label++) {
        words_t cells = {0};
        pairs_add_rows(&cells, matrix, RANKS, label, "x");
        require(cells.count / 3 == RANKS / (label == FAR ? IN_A_NODE : 4),
                "like ranks share a row");
        require(text_starts_with(words_join(&cells, " "), starts[label]), "the rows are right");
    }
    matrix[1] = FAR;
    require(strcmp(pairs_describe(matrix, RANKS, IN_THE_ISLAND),
                   "0 from 2-3; 1-3 from 0-3; 4-7 from 4-7; 8-11 from 8-11; and more") == 0,
            "one direction may differ");
}

int main(void)
{
    int leaders[RANKS];
    for (int ranks = 2; ranks <= 12; ranks++)
        for (int size = 1; size <= ranks; size++) {
            for (int rank = 0; rank < ranks; rank++)
                leaders[rank] = ranks % 2 ? rank / size * size : rank % size;
            check_rounds(leaders, ranks);
        }
    for (int rank = 0; rank < RANKS; rank++)
        leaders[rank] = rank / IN_A_NODE * IN_A_NODE;
    check_rounds(leaders, RANKS);
    check_table();
    return EXIT_SUCCESS;
}
