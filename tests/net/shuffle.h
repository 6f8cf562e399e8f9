/*
 * A transport that takes every liberty that net/net.h allows, and fails the test if its caller
 * takes any other. The harness installs it if TEST_NET is set, to the seed.
 */
#ifndef TESTS_NET_SHUFFLE_H
#define TESTS_NET_SHUFFLE_H

#include "net/transport.h"

const weir_transport_t *shuffle_transport(uint64_t seed);

/* For the test of its checks: a caller's breach then only fails the call. */
extern bool shuffle_forgives;

#endif
