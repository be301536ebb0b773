#include "common/space/reservation.h"

#include "common/clock.h"
#include "common/lock.h"

/* A slot has a cell for each number, which holds a lock one byte longer than that. */
#define CELL_SIZE (RESERVATION_LARGEST + 2)
#define SLOTS 10000

enum cell {
    CELL_BYTES,
    CELL_INODES,
    CELL_LAPSES,
    CELL_COUNT
};

static uint64_t cell_start(uint64_t slot, enum cell cell)
{
    return (slot * CELL_COUNT + cell) * CELL_SIZE;
}

static void write_cell(const struct reservation *reservation, enum cell cell, uint64_t number)
{
    uint64_t start = cell_start(reservation->slot, cell);
    lock_take(reservation->fd, start, number + 1);
    lock_drop(reservation->fd, start + number + 1, CELL_SIZE - number - 1);
}

static uint64_t read_cell(int fd, uint64_t slot, enum cell cell)
{
    uint64_t length = lock_find(fd, cell_start(slot, cell), 1);
    return length > 0 ? length - 1 : 0;
}

void reservation_make(struct reservation *reservation, struct disk_usage amount, double seconds)
{
    for (uint64_t slot = 1; !reservation->slot && slot < SLOTS; slot++)
        if (lock_take(reservation->fd, cell_start(slot, CELL_BYTES), 1))
            reservation->slot = slot;
    reservation->amount = amount;
    reservation->lapses = clock_monotonic() + seconds;
    write_cell(reservation, CELL_BYTES, amount.bytes);
    write_cell(reservation, CELL_INODES, amount.inodes);
    /* Rounded up, so that we stop relying on it before others stop respecting it. */
    write_cell(reservation, CELL_LAPSES, (uint64_t)reservation->lapses + 1);
}

struct disk_usage reservation_own(const struct reservation *reservation)
{
    return clock_monotonic() < reservation->lapses ? reservation->amount : (struct disk_usage){0};
}

struct disk_usage reservation_others(const struct reservation *reservation)
{
    struct disk_usage sum = {0};
    double now = clock_monotonic();
    int fd = reservation->fd;
    for (uint64_t slot = 1; slot < SLOTS && lock_find(fd, cell_start(slot, CELL_BYTES), 0); slot++)
        if ((double)read_cell(fd, slot, CELL_LAPSES) > now) {
            sum.bytes += read_cell(fd, slot, CELL_BYTES);
            sum.inodes += read_cell(fd, slot, CELL_INODES);
        }
    return sum;
}
