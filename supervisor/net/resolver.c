/*
 * c-ares on the supervisor's loop. It starts with the first question, and again when resolv.conf
 * has changed, as it does when a VPN comes up. Each query is built from a checked name and a type:
 * no byte of the guest's own packet goes upstream.
 */
#include "supervisor/net/resolver.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <netdb.h>
#include <resolv.h>

#include "base/log.h"

#define CARES_NO_DEPRECATED /* the calls that replace these are newer than Debian 12 */

#define FIRST_TIMEOUT_MS 1500 /* doubled for the second try: within the guest's own 5 s */
#define TRIES 2
#define EDNS_SIZE 1232 /* fits any path without fragments */
#define HOSTS_FILE_TTL 10
#define QUERIES_MAX 1024 /* cancelled ones count, until their answer or timeout */

struct query {
    struct resolver *resolver;
    struct lookup *lookup; /* NULL once cancelled */
    size_t tried;          /* how many of the name's spellings have been asked */
    char *name, *spelling;
};

struct server_socket {
    struct resolver *resolver;
    struct event_watch watch;
    LIST_ENTRY(server_socket) link;
};

/*
 * c-ares refers to these for service names, which we never pass. libc's own would need NSS, which a
 * static program does not have: see --wrap in build.mk.
 */
// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
void __wrap_getservbyname(void) __attribute__((alias("no_service_names")));
void __wrap_getservbyname_r(void) __attribute__((alias("no_service_names")));
void __wrap_getservbyport_r(void) __attribute__((alias("no_service_names")));
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

__attribute__((used)) static void no_service_names(void)
{
    abort();
}

static void set_timer(struct resolver *resolver)
{
    struct timeval wait;

    if (ares_timeout(resolver->channel, NULL, &wait))
        events_start_timer(&resolver->retry_timer,
                           (uint64_t)(wait.tv_sec * 1000 + wait.tv_usec / 1000 + 1));
    else
        events_stop_timer(&resolver->retry_timer);
}

static void process(struct resolver *resolver, int readable, int writable)
{
    resolver->in_c_ares = true;
    ares_process_fd(resolver->channel, readable, writable);
    resolver->in_c_ares = false;
    set_timer(resolver);
}

static void time_passed(struct event_timer *timer)
{
    struct resolver *resolver = container_of(timer, struct resolver, retry_timer);

    process(resolver, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
}

static void socket_ready(struct event_watch *watch, unsigned events)
{
    struct resolver *resolver = container_of(watch, struct server_socket, watch)->resolver;

    process(resolver, events & ~EPOLLOUT ? watch->fd : ARES_SOCKET_BAD,
            events & EPOLLOUT ? watch->fd : ARES_SOCKET_BAD);
}

static void socket_changed(void *argument, int fd, int readable, int writable)
{
    struct resolver *resolver = argument;
    struct server_socket *socket;

    LIST_FOREACH (socket, &resolver->sockets, link)
        if (socket->watch.fd == fd)
            break;
    if (!socket) {
        socket = must_alloc(sizeof(*socket));
        socket->resolver = resolver;
        socket->watch.ready = socket_ready;
        LIST_INSERT_HEAD(&resolver->sockets, socket, link);
    }
    events_watch(&socket->watch, fd, (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0));
    if (!readable && !writable) {
        LIST_REMOVE(socket, link);
        free(socket);
    }
}

static bool settings_changed(struct resolver *resolver)
{
    struct stat before = resolver->settings_file;

    if (stat(resolver->search.file ?: _PATH_RESCONF, &resolver->settings_file) < 0)
        resolver->settings_file = (struct stat){0};
    return before.st_ino != resolver->settings_file.st_ino ||
           memcmp(&before.st_ctim, &resolver->settings_file.st_ctim, sizeof(before.st_ctim)) != 0;
}

static bool start(struct resolver *resolver)
{
    struct ares_options options = {
        .flags = ARES_FLAG_EDNS,
        .timeout = FIRST_TIMEOUT_MS,
        .tries = TRIES,
        .ednspsz = EDNS_SIZE,
        .sock_state_cb = socket_changed,
        .sock_state_cb_data = resolver,
        .resolvconf_path = (char *)resolver->search.file,
    };
    int given = ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_EDNSPSZ |
                ARES_OPT_SOCK_STATE_CB | (resolver->search.file ? ARES_OPT_RESOLVCONF : 0);

#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* for 0 s: nothing bounds that cache, and the guest fills it */
#endif
    if (resolver->in_c_ares || (!settings_changed(resolver) && resolver->channel))
        return resolver->channel;
    if (resolver->channel) {
        ares_channel stale = resolver->channel;

        resolver->channel = NULL;
        resolver->in_c_ares = true;
        ares_destroy(stale); /* open queries fail, and the guest asks again */
        resolver->in_c_ares = false;
        events_stop_timer(&resolver->retry_timer);
    }
    int status = ares_init_options(&resolver->channel, &options, given);
    if (status != ARES_SUCCESS) {
        log_limited("cannot start the resolver: %s", ares_strerror(status));
        resolver->channel = NULL;
        return false;
    }
    resolver->retry_timer.expired = time_passed;
    search_load(&resolver->search);
    return true;
}

static void finish(struct query *query, const struct answer *answer)
{
    struct resolver *resolver = query->resolver;
    struct lookup *lookup = query->lookup;

    free(query->name);
    free(query->spelling);
    free(query);
    resolver->query_count--;
    if (lookup) {
        lookup->query = NULL;
        lookup->answered(lookup, answer);
    }
}

static unsigned rcode_of(int status)
{
    if (status == ARES_SUCCESS || status == ARES_ENODATA)
        return ns_r_noerror;
    return status == ARES_ENOTFOUND ? ns_r_nxdomain : ns_r_servfail;
}

static void add_address(struct answer *answer, const void *bytes, uint32_t ttl)
{
    uint32_t address;

    memcpy(&address, bytes, sizeof(address));
    /* Block lists answer 0.0.0.0, and connecting to that reaches the host. */
    if (address && answer->count < LOOKUP_ADDRESSES_MAX) {
        answer->ttl = answer->count ? MIN(answer->ttl, ttl) : ttl;
        answer->addresses[answer->count++] = ntohl(address);
    }
}

static bool find_in_hosts_file(struct resolver *resolver, const char *name, struct answer *answer)
{
    struct hostent *host;

    if (resolver->search.file ||
        ares_gethostbyname_file(resolver->channel, name, AF_INET, &host) != ARES_SUCCESS)
        return false;
    for (char **address = host->h_addr_list; *address; address++)
        add_address(answer, *address, HOSTS_FILE_TTL);
    ares_free_hostent(host);
    return true;
}

static void records_came(void *query, int status, int timeouts, unsigned char *reply, int size)
{
    (void)timeouts;
    finish(query, &(struct answer){.rcode = rcode_of(status),
                                   .reply = size > 0 ? reply : NULL,
                                   .reply_size = (size_t)size});
}

static void ipv6_came(void *query, int status, int timeouts, unsigned char *reply, int size)
{
    struct ares_addr6ttl address;
    int count = 1;

    (void)timeouts;
    if (status == ARES_SUCCESS)
        status = ares_parse_aaaa_reply(reply, size, NULL, &address, &count);
    finish(query, &(struct answer){.ipv6_only = status == ARES_SUCCESS && count});
}

static void ask_next_spelling(struct query *query);

static void addresses_came(void *argument, int status, int timeouts, unsigned char *reply, int size)
{
    struct ares_addrttl records[LOOKUP_ADDRESSES_MAX];
    struct query *query = argument;
    int count = ARRAY_SIZE(records);

    (void)timeouts;
    if (status == ARES_SUCCESS)
        status = ares_parse_a_reply(reply, size, NULL, records, &count);

    struct answer answer = {.rcode = rcode_of(status)};
    for (int i = 0; status == ARES_SUCCESS && i < count; i++)
        add_address(&answer, &records[i].ipaddr, (uint32_t)MAX(records[i].ttl, 0));
    if (status == ARES_ENOTFOUND)
        ask_next_spelling(query);
    else if (answer.rcode == ns_r_noerror && !answer.count)
        ares_query(query->resolver->channel, query->spelling, ns_c_in, ns_t_aaaa, ipv6_came, query);
    else
        finish(query, &answer);
}

/* ares_search would do this, but would not leave out the full names that a rule denies. */
static void ask_next_spelling(struct query *query)
{
    struct resolver *resolver = query->resolver;

    while (query->lookup) {
        free(query->spelling);
        query->spelling = search_spelling(&resolver->search, query->name, query->tried++);
        if (!query->spelling)
            break;
        if (!strcmp(query->spelling, query->name) ||
            (hostname_is_valid(query->spelling) &&
             !judge_name(resolver->policy, &(struct remote){query->spelling, .protocol = RULE_TCP})
                  .reason)) {
            ares_query(resolver->channel, query->spelling, ns_c_in, ns_t_a, addresses_came, query);
            return;
        }
    }
    finish(query, &(struct answer){.rcode = ns_r_nxdomain});
}

void resolver_ask(struct resolver *resolver, struct lookup *lookup, const char *name, uint16_t type)
{
    struct answer answer = {0};

    if (resolver->query_count == QUERIES_MAX || !start(resolver))
        answer.rcode = ns_r_servfail;
    if (answer.rcode || (type == ns_t_a && find_in_hosts_file(resolver, name, &answer))) {
        lookup->answered(lookup, &answer);
        return;
    }

    struct query *query = lookup->query = must_alloc(sizeof(*query));
    query->resolver = resolver;
    query->lookup = lookup;
    query->name = must_format("%s", name);
    resolver->query_count++;
    bool nested = resolver->in_c_ares;
    resolver->in_c_ares = true;
    if (type == ns_t_a)
        ask_next_spelling(query);
    else
        ares_query(resolver->channel, name, ns_c_in, type, records_came, query);
    resolver->in_c_ares = nested;
    set_timer(resolver);
}

void resolver_cancel(struct lookup *lookup)
{
    if (lookup->query)
        lookup->query->lookup = NULL;
    lookup->query = NULL;
}
