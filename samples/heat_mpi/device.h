#ifndef HEAT_MPI_DEVICE_H
#define HEAT_MPI_DEVICE_H

/* Collective. Makes this rank's GPU current, before devsym_open. */
void heat_use_own_device(void);

#endif
