/* What the runner does before and after each test. */
#ifndef TESTS_FIXTURE_H
#define TESTS_FIXTURE_H

void fixture_set_up(void);
void fixture_tear_down(void);

#endif
