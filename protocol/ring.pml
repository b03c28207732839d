/*
 * Election, split and merge on one ring, under crashes, partitions and false suspicion.
 * model.md says how to run it, what it checks and what it leaves out.
 *
 * Each step below is one call with its reply, named after the function in kdpnode/overlay that it
 * follows. Spin tries the steps and the faults in every order.
 */

#ifndef N
#define N 4         /* Peers: 4, 5 or 6. Peer p has id p. */
#endif
#ifndef FAULTS
#define FAULTS 1
#endif
#define K 2         /* A cluster merges below K members, and splits once each half has K. */
#define SPACE (N > 4 -> 8 : 4)
#define KEY(p) (p == 5 -> 6 : p)
#ifndef BOUND
#define BOUND 6     /* Orders are tried until a term or a version gets here. */
#endif
#define ROUNDS 16   /* A fair schedule must settle the ring within this many rounds. */

/* `roster` is the order of succession, three bits a member, head lowest. Zero means no view. */
typedef View { int roster; byte members; byte start; byte end; byte term; byte version }

#define LATE N          /* A Publish that is held up in the network. */
#define DRAFT (N + 1)   /* Two of them, for a split. */
#define BEFORE (N + 3)
View v[N + 4];

byte leased[N];
byte alive = (1 << N) - 1;
byte left, right;       /* Nothing passes between these two sets of peers. */
byte faults;
byte behind;            /* For SAFETY 1: heads that lost their view, or never got it. */

/* Scratch values, which are no part of the state. */
hidden byte step, calm, quiet, kind, p, q, h, i, j, d, found, cut, peers, writer, drafts, mine;
hidden byte changed, accepted, kept, count, upheld;
hidden int rest, built, taken;

#define BIT(p) (1 << (p))
#define IN(set, p) (((set) >> (p)) & 1)
#define SIZE(s) (IN(s,0) + IN(s,1) + IN(s,2) + IN(s,3) + IN(s,4) + IN(s,5))
#define HAS(x) (v[x].roster != 0)
#define HEAD(x) ((v[x].roster & 7) - 1)
#define HEADED(p) (HEAD(p) == p)
#define LISTS(x, p) IN(v[x].members, p)
#define ALONE(x) (v[x].start == v[x].end)
#define AHEAD(from, key) ((key + SPACE - from) % SPACE)
#define WIDTH(x) (ALONE(x) -> SPACE : AHEAD(v[x].start, v[x].end))
#define OWNS(x, key) (AHEAD(v[x].start, key) < WIDTH(x))
#define STAMP(x) ((v[x].term * 8 + HEAD(x)) * 256 + v[x].version)
#define ROUNDNESS(key) (key == 0 -> SPACE : key & -key)
#define REACH(a, b) \
    (IN(alive, b) && !(IN(left, a) && IN(right, b)) && !(IN(left, b) && IN(right, a)))
#define CONTINUES(x, p) (OWNS(x, KEY(p)) && (v[x].term >= v[p].term || HEAD(x) == HEAD(p)))
#define CONFIRMED(p) (HEADED(p) && (leased[p] || v[p].members == BIT(p)))

inline copy(to, from) {
    v[to].roster = v[from].roster; v[to].members = v[from].members;
    v[to].start = v[from].start; v[to].end = v[from].end;
    v[to].term = v[from].term; v[to].version = v[from].version
}

inline clear(x) {
    v[x].roster = 0; v[x].members = 0; v[x].start = 0; v[x].end = 0; v[x].term = 0; v[x].version = 0
}

inline append(x, peer) {
    v[x].roster = v[x].roster | (peer + 1) << 3 * SIZE(v[x].members);
    v[x].members = v[x].members | BIT(peer)
}

inline keep(x, set) {
    rest = v[x].roster; kept = set; v[x].roster = 0; v[x].members = 0;
    do
    :: rest == 0 -> break
    :: else ->
        if :: IN(kept, (rest & 7) - 1) -> append(x, (rest & 7) - 1) :: else fi;
        rest = rest >> 3
    od; skip
}

inline owned_by(x) {
    peers = 0;
    for (j : 0 .. N - 1) { peers = peers | OWNS(x, KEY(j)) << j }; skip
}

inline lose(peer) {
    behind = behind | HEADED(peer) << peer;
    clear(peer); leased[peer] = 0; changed = true
}

inline install(peer, x) {
    /* SAFETY 1: under one head, a member never goes back to a lower stamp, unless that head
     * does not know of the higher one. */
    assert(HEAD(peer) != HEAD(x) || STAMP(x) >= STAMP(peer) || IN(behind, HEAD(x)));
    copy(peer, x);
    leased[peer] = (HEADED(peer) -> leased[peer] & v[peer].members : 0);
    changed = true
}

/* Head._evict and Follower._on_evict. */
inline evict(head, set) {
    for (j : 0 .. N - 1) {
        if :: IN(set, j) && j != head && REACH(head, j) && HEAD(j) == head -> lose(j) :: else fi
    }; skip
}

#ifdef BREAK_STAMP
#define NEWER(x, peer) (STAMP(x) != STAMP(peer))
#else
#define DIFFERS(x, y) (v[x].roster != v[y].roster || v[x].start != v[y].start || v[x].end != v[y].end)
#define NEWER(x, peer) (STAMP(x) > STAMP(peer) || (STAMP(x) == STAMP(peer) && DIFFERS(x, peer)))
#endif

/* Follower._on_publish: only its own head may send a member a view. */
inline on_publish(peer, x, sender) {
    accepted = HEAD(peer) == sender && peer != sender;
    if
    :: accepted && LISTS(x, peer) && (HEAD(x) != sender || NEWER(x, peer)) -> install(peer, x)
    :: else
    fi
}

inline draft(head) { writer = head; drafts = 1; copy(DRAFT, head) }

inline renew(head, peer) {
    if :: !IN(leased[head], peer) -> leased[head] = leased[head] | BIT(peer); changed = true
    :: else fi
}

/* Head.commit. Members that keep their head learn of it later, by a ping or a check. */
inline commit() {
    copy(BEFORE, writer); mine = 0;
    for (d : DRAFT .. DRAFT + drafts - 1) {
        owned_by(d);
        evict(writer, v[d].members & ~peers);
        keep(d, peers);
        if
        :: HEAD(d) != HEAD(BEFORE) || v[d].start != v[BEFORE].start || v[d].end != v[BEFORE].end ->
            v[d].term++; v[d].version = 0
        :: else -> v[d].version++
        fi;
        if :: LISTS(d, writer) -> mine = d :: else fi;
        for (i : 0 .. N - 1) {
            if
            :: HEAD(d) != writer && LISTS(d, i) && i != writer && REACH(writer, i) ->
                on_publish(i, d, writer)
            :: else
            fi
        }
        i = HEAD(d);
        if :: HAS(d) && i != writer && STAMP(i) != STAMP(d) -> behind = behind | BIT(i) :: else fi
    }
    if :: mine -> install(writer, mine) :: else -> lose(writer) fi
}

#ifdef BREAK_RANGE
#define ADMITS(head, peer) HEADED(head)
#else
#define ADMITS(head, peer) (HEADED(head) && OWNS(head, KEY(peer)))
#endif

/* Joiner.join: q's answer to Find names the head, which is sent a Join. */
inline join() {
    h = HEAD(q);
    if
    :: p == q ->  /* With no ring in reach, start one. */
        found = false;
        for (i : 0 .. N - 1) { found = found || (REACH(p, i) && HAS(i)) }
        if :: !found -> append(p, p); v[p].term = 1; changed = true :: else fi
    :: p != q && HAS(q) && REACH(p, q) && OWNS(q, KEY(p)) && h != p && REACH(p, h) ->
        if
        :: ADMITS(h, p) ->
            if :: !LISTS(h, p) -> append(h, p); v[h].version++ :: else fi;
            renew(h, p)
        :: else
        fi;
        if :: LISTS(h, p) && HEADED(h) -> install(p, h) :: else fi
    :: else
    fi
}

/* Follower._elect and election.after_asking_ahead. */
inline succeed() {
    rest = v[p].roster >> 3; peers = BIT(h); found = N;
    do
    :: (rest & 7) - 1 == p -> break
    :: else ->
        i = (rest & 7) - 1; peers = peers | BIT(i); rest = rest >> 3;
        built = v[i].roster;  /* election.is_ahead: skip to whichever of the two it lists first. */
        do
        :: built != 0 && (built & 7) - 1 != i && (built & 7) - 1 != p -> built = built >> 3
        :: else -> break
        od;
        if
        :: found == N && REACH(p, i) && HAS(i) && CONTINUES(i, p) &&
                !(HEAD(i) == h && STAMP(i) > STAMP(p) && (built & 7) - 1 == p) -> found = i
        :: else
        fi
    od;
    if
    :: found == N -> draft(p); keep(DRAFT, ~peers)
    :: else ->
        if
        :: HEADED(found) && LISTS(found, p) && v[found].start == v[p].start &&
                v[found].end == v[p].end -> install(p, found)
        :: else ->
            if
            :: HEAD(found) != h || (STAMP(found) > STAMP(p) && !LISTS(found, p)) -> lose(p)
            :: else
            fi
        fi
    fi
}

/* Follower._renew, election.after_asking_head and Head._on_ping. */
inline ping() {
    h = HEAD(p); found = REACH(p, h) && HAS(h);
    if :: found && HEADED(h) && LISTS(h, p) -> renew(h, p) :: else fi;
    if
    :: found && LISTS(h, p) && (HEADED(h) || v[h].term > v[p].term) ->
        if :: STAMP(h) != STAMP(p) -> install(p, h) :: else fi
    :: else -> if :: found && CONTINUES(h, p) -> lose(p) :: else -> succeed() fi
    fi
}

/* Head._check, and a Publish that was sent as a notice. */
inline check() {
    accepted = false;
    if :: REACH(p, q) -> on_publish(q, p, p) :: else fi;
    if
    :: accepted -> renew(p, q)
    :: else -> draft(p); keep(DRAFT, ~BIT(q))
    fi
}

/* Head._tick and CohortRules.cut: only at the roundest key, and only members with a lease count. */
inline split() {
    cut = v[p].start;
    for (i : 1 .. WIDTH(p) - 1) {
        j = (v[p].start + i) % SPACE;
        if :: i == 1 || ROUNDNESS(j) > ROUNDNESS(cut) -> cut = j :: else fi
    }
    copy(DRAFT, p); v[DRAFT].end = cut; owned_by(DRAFT);
    kept = leased[p] | BIT(p);
    if
    :: SIZE(kept & peers) >= K && SIZE(kept & ~peers) >= K ->
        copy(DRAFT + 1, p); v[DRAFT + 1].start = cut;
        keep(DRAFT, peers); keep(DRAFT + 1, ~peers);
        writer = p; drafts = 2
    :: else
    fi
}

/* Merger._offer, Merger._on_merge and views.merged: p offers its cluster to q. */
inline merge() {
    if
    :: (ROUNDNESS(v[p].end) <= ROUNDNESS(v[p].start) ->
            v[q].start == v[p].end : v[q].end == v[p].start) ->
        draft(q); built = v[p].roster;
        do
        :: built == 0 -> break
        :: else ->
            if :: !LISTS(DRAFT, (built & 7) - 1) -> append(DRAFT, (built & 7) - 1) :: else fi;
            built = built >> 3
        od;
        if :: v[p].term > v[q].term -> v[DRAFT].term = v[p].term :: else fi;
        if :: v[p].start == v[q].end -> v[DRAFT].end = v[p].end :: else fi;
        if :: v[p].end == v[q].start -> v[DRAFT].start = v[p].start :: else fi;
        if
        :: v[p].start == v[q].end && v[p].end == v[q].start -> v[DRAFT].start = 0; v[DRAFT].end = 0
        :: else
        fi
    :: else
    fi
}

/* Stabiliser._stabilise. Hearsay counts only if it costs no keys (Neighbours._believable). */
inline stabilise() {
    found = N;
    for (i : 0 .. N - 1) {
        if
        :: REACH(p, i) && HAS(i) && HEAD(i) != p && !ALONE(i) && v[i].start != v[p].start &&
                (HEADED(i) || !OWNS(p, v[i].start)) &&
                (found == N ||
                    AHEAD(v[p].start, v[i].start) < AHEAD(v[p].start, v[found].start)) ->
            found = i
        :: else
        fi
    }
    if
    :: found == N -> draft(p); v[DRAFT].start = 0; v[DRAFT].end = 0
    :: found != N && v[found].start != v[p].end -> draft(p); v[DRAFT].end = v[found].start
    :: else
    fi
}

/* views.strength. The broken rule forgets to break a tie between terms by id. */
#define RANK(x) (2 * (SIZE(v[x].members) > 1) + !ALONE(x))
#ifdef BREAK_RIVALS
#define STRENGTH(x) (RANK(x) << 20 | v[x].term)
#else
#define STRENGTH(x) (RANK(x) << 20 | STAMP(x))
#endif

/* Stabiliser._meet: head p has learnt of head q. */
inline meet() {
    upheld = v[p].members == BIT(p);  /* Stabiliser._upheld: or one of q's members agrees. */
    for (i : 0 .. N - 1) {
        upheld = upheld || (i != q && LISTS(q, i) && REACH(p, i) && HEAD(i) == q)
    }
    if
    :: ALONE(p) || ALONE(q) || v[p].start == v[q].start ->
        found = STRENGTH(q) > STRENGTH(p) && upheld
    :: else ->
        if
        :: v[p].members == BIT(p) && OWNS(q, v[p].start) -> found = true
        :: else ->
            found = false;
            if :: OWNS(p, v[q].start) && upheld -> draft(p); v[DRAFT].end = v[q].start :: else fi
        fi
    fi;
    if :: found -> evict(p, v[p].members); lose(p) :: else fi
}

#define OTHER (p != q && REACH(p, q))
#define KINDS 4
#define STEPS (KINDS * N * N)

inline take_step() {
    kind = step / (N * N); p = step / N % N; q = step % N; drafts = 0;
    if
    :: !IN(alive, p)
    :: else ->
        if
        :: kind == 0 && !HAS(p) -> join()
        :: kind == 0 && HAS(p) && !HEADED(p) && p == q -> ping()
        :: kind == 0 && HEADED(p) && p != q && LISTS(p, q) -> check()
        :: kind == 1 && HEADED(p) && p == q -> split()
        :: kind == 1 && OTHER && CONFIRMED(p) && CONFIRMED(q) && !ALONE(p) && !ALONE(q) &&
                SIZE(v[p].members) < K -> merge()
        :: kind == 2 && CONFIRMED(p) && !ALONE(p) && p == q -> stabilise()
        :: kind == 2 && OTHER && HEADED(p) && HEADED(q) -> meet()
        :: kind == 3 && p == q && HAS(LATE) -> h = HEAD(LATE); on_publish(p, LATE, h); clear(LATE); changed = true
        :: kind == 3 && p == (q + 1) % N && CONFIRMED(p) && leased[p] && !calm &&
                faults < FAULTS ->
            /* Head._rotate, which counts as a fault since it could go on for ever. */
            faults++; draft(p); keep(DRAFT, ~BIT(p)); append(DRAFT, p)
        :: else
        fi
    fi;
    if :: drafts -> commit() :: else fi;
    /* The head that offered a merge then sends its members to the other. */
    if :: drafts && writer != p -> evict(p, v[p].members); lose(p) :: else fi
}

/* SAFETY 2: a head leases only members that it lists, and lists only members in its range. */
inline check_leases() {
    for (i : 0 .. N - 1) {
        owned_by(i);
        assert((leased[i] & ~v[i].members) == 0 && (v[i].members & ~peers) == 0)
    }; skip
}

/* END STATES: every key has one head, whose roster is the live peers of its range. They all hold
 * its view and a lease, and no cluster is too small unless it is alone. */
inline check_settled() {
    for (cut : 0 .. SPACE - 1) {
        count = 0;
        for (i : 0 .. N - 1) { count = count + (HEADED(i) && OWNS(i, cut)) }
        assert(count == 1)
    }
    for (i : 0 .. N - 1) {
        if
        :: IN(alive, i) ->
            assert(HAS(i));
            h = HEAD(i); owned_by(h);
            assert(HEADED(h) && STAMP(i) == STAMP(h) && v[i].roster == v[h].roster);
            assert(v[h].members == (peers & alive) && v[h].members == (leased[h] | BIT(h)));
            assert(ALONE(h) || SIZE(v[h].members) >= K)
        :: else
        fi
    }; skip
}

/* For reading a counterexample. A roster is in octal, head last, each digit a peer's id plus one. */
inline trace_step() {
    printf("kind %d, p %d, q %d, cut off %x/%x:", kind, p, q, left, right);
    for (i : 0 .. N - 1) {
        printf("  %o [%d,%d) %d.%d", v[i].roster, v[i].start, v[i].end, v[i].term, v[i].version)
    }
    printf("\n")
}

#define PAST(x) (x < N && (v[x % N].term >= BOUND || v[x % N].version >= BOUND))
#define PAST_BOUND (PAST(0) || PAST(1) || PAST(2) || PAST(3) || PAST(4) || PAST(5))

inline stop() {
    for (i : 0 .. N - 1) { lose(i) }
    clear(LATE); alive = 0; behind = 0; faults = FAULTS
}

active proctype ring() {
    byte choice, other;
#ifndef FROM_NOTHING
    d_step {  /* Peer 0 has just been joined by all the others. */
        for (i : 0 .. N - 1) { append(0, i) }
        v[0].term = 1;
        for (i : 1 .. N - 1) { copy(i, 0) }
        leased[0] = alive - 1
    }
#endif
end:
    do
    :: atomic {
        alive != 0;
        select (choice : 0 .. STEPS);
        d_step {
            /* The last choice ends the faults, and takes all steps in turn until none changes
             * anything. So every state must lead to a settled ring, and every end state be one. */
            calm = choice == STEPS; step = choice % STEPS; quiet = 0; taken = 0;
            if :: calm -> left = 0; right = 0 :: else fi;
            do
            :: calm && quiet == STEPS -> check_settled(); stop(); break
            :: !calm && (taken || PAST_BOUND) -> break
            :: else ->
                changed = false; take_step();
                if :: changed -> trace_step(); check_leases(); quiet = 0 :: else -> quiet++ fi;
                step = (step + 1) % STEPS; taken++;
                assert(taken < ROUNDS * STEPS)
            od;
            clear(DRAFT); clear(DRAFT + 1); clear(BEFORE); choice = 0
        }
    }
    :: atomic {
        faults < FAULTS -> faults++;
        select (choice : 0 .. N - 1);
        if
        :: IN(alive, choice) && alive != BIT(choice) ->  /* A crash, for good or with a restart. */
            lose(choice);
            if :: alive = alive & ~BIT(choice) :: skip fi
        :: HEADED(choice) && !HAS(LATE) -> copy(LATE, choice)
        :: left == 0 && choice < N - 1 ->  /* Two peers suspect each other falsely. */
            select (other : choice + 1 .. N - 1); left = BIT(choice); right = BIT(other)
        :: left == 0 && choice == 0 ->     /* A partition into any two sides. */
            select (other : 1 .. BIT(N - 1) - 1); left = other; right = ~other & (BIT(N) - 1)
        :: skip
        fi;
        choice = 0; other = 0
    }
    :: d_step { left != 0 -> left = 0; right = 0 }
    od
}
