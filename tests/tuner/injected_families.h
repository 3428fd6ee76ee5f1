// Families that only tests link. Both compute with the built-in default and report invented times.

#ifndef HONE_TESTS_TUNER_INJECTED_FAMILIES_H_
#define HONE_TESTS_TUNER_INJECTED_FAMILIES_H_

namespace hone {

// Registers these for `cpu`, above every built-in family, for log-softmax alone:
//
// `scripted`, the default: x and y from 0 to 9, with ScriptedMicroseconds as its time. If the file
//     that $HONE_TEST_TRAP names exists, the next timed call takes the bait: it writes its process
//     id to that name plus ".pid", spins until the file is gone, and reports a time that is far too
//     short. $HONE_TEST_DIGEST is its digest. With $HONE_TEST_JITTER set, its times scatter widely.
// `faulty`: each value of `fault` but "none" misbehaves in its own way, and claims to be fastest.
void RegisterInjectedFamilies();

// Least at x=7,y=3, with x=7,y=4 behind by half a percent.
double ScriptedMicroseconds(int x, int y);

}  // namespace hone

#endif  // HONE_TESTS_TUNER_INJECTED_FAMILIES_H_
