/* weir_info_link beside what weir-info makes of it. */
#include "base/settings.h"
#include "harness/rig.h"

#include <weir/info.h>

TEST(link, needs_a_gpu_at_both_ends, 2, NEEDS_GPU | NEEDS_ONE_NODE)
{
    weir_info_link_t link = WEIR_INFO_OTHER_NODE;
    weir_stream_t *stream = rank == 0 ? stream_create(DEVICE_STREAM).weir : WEIR_NOW;
    CHECK_OK(weir_info_link(1 - rank, world, stream, &link));
    CHECK_EQUAL(link, WEIR_INFO_NO_LINK);
    barrier();
    stream = stream_create(DEVICE_STREAM).weir;
    barrier();
    CHECK_OK(weir_info_link(1 - rank, world, stream, &link));
    CHECK_EQUAL(link, WEIR_INFO_SAME_GPU);

    const int bad_peers[] = {ranks, WEIR_PROC_NULL, WEIR_ANY_SOURCE};
    for (size_t i = 0; i < COUNT_OF(bad_peers); i++)
        CHECK_EQUAL(weir_info_link(bad_peers[i], world, stream, &link), WEIR_ERR_ARGUMENT);
    CHECK_EQUAL(weir_info_link(0, NULL, stream, &link), WEIR_ERR_ARGUMENT);
    CHECK_EQUAL(weir_info_link(0, world, NULL, &link), WEIR_ERR_ARGUMENT);
    CHECK_EQUAL(weir_info_link(0, world, stream, NULL), WEIR_ERR_ARGUMENT);
}

TEST(link, a_job_in_one_node_has_no_network_and_cannot_switch_while_in_use, 2, NEEDS_ONE_NODE)
{
    const char *text = NULL;
    CHECK_OK(weir_info_network(world, WEIR_NOW, WEIR_NETWORK_TRANSPORT, &text));
    CHECK(text && !*text);
    CHECK_FAILS(weir_info_network(world, WEIR_NOW, (weir_network_part_t)9, &text),
                WEIR_ERR_ARGUMENT, "part is 9");
    CHECK_EQUAL(weir_info_network(NULL, WEIR_NOW, WEIR_NETWORK_ADAPTER, &text), WEIR_ERR_ARGUMENT);
    CHECK_EQUAL(weir_info_network(world, NULL, WEIR_NETWORK_ADAPTER, &text), WEIR_ERR_ARGUMENT);
    CHECK_FAILS(weir_info_switch_network("ucx", NULL), WEIR_ERR_STATE, "destroy all communicators");
}

TEST(link, a_switch_in_one_node_takes_no_gpu_memory, 2, NEEDS_ONE_NODE)
{
    CHECK_OK(weir_comm_destroy(world));
    CHECK_OK(weir_info_switch_network(NULL, NULL));
    CHECK(!weir_settings.keeps_net_slots);
    create_world();
}
