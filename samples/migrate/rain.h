/* The model that both versions of the program run: drops of three sizes fall through a wind. */
#ifndef RAIN_H
#define RAIN_H

#ifdef __cplusplus
extern "C" {
#endif

enum {
    SIZES = 3
};

typedef struct {
    int count;
    const int *size; /* of each drop, below SIZES */
    float *speed;
} shower;

typedef struct {
    float gravity, drag[SIZES];
    const float *wind; /* at each drop */
} weather;

/* Both advance the drops, and return the number of steps that the device counted. */
int fall_by_hand(const weather *air, shower *drops, int steps);
int fall_with_devsym(const weather *air, shower *drops, int steps);

#ifdef __cplusplus
}
#endif

#endif
