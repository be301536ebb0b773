#include "mount/prefetch.h"

#include "mount/fetch.h"
#include "mount/names.h"

/* A job that reads fewer files than this, in order or not, gets no others. */
#define SHORTEST_STREAK 4U
#define FEWEST_SCATTERED 8U
/* Several readers may share one order, or a reader may want one of each group of files. */
#define LONGEST_STRIDE 8U
#define WIDEST_DISORDER 64U
/* In a short directory, shuffled reads would come that close by chance. */
#define FILES_PER_STEP 16U
#define FILES_PER_STREAK 4U
#define MOST_FILES_AHEAD 256U
#define SWEEP_SHARE 32
#define SWEEP_BLOCKS 4U
#define SWEEPS_PER_WORKER 2
#define DIRECTORIES_PER_ENTERED 8U

struct prefetch {
    bool sweeps_all;
    struct node *first_to_sweep; /* directories */
    struct node *last_to_sweep;
    uint32_t swept_blocks; /* of the file that the first of them has reached */
    struct node *last_in_order;
    uint32_t streak; /* that led up to it */
    uint32_t blocks_per_file;
    struct node *awaited_directory; /* whose names the files after it lack */
};

static void add_to_sweep(struct prefetch *prefetch, struct node *directory)
{
    struct folder *folder = node_folder(directory);
    if (folder->is_in_sweep || (folder->is_complete && folder->swept == folder->count))
        return;
    folder->is_in_sweep = true;
    folder->next_in_sweep = NULL;
    *(prefetch->first_to_sweep ? &prefetch->last_to_sweep->folder->next_in_sweep
                               : &prefetch->first_to_sweep) = directory;
    prefetch->last_to_sweep = directory;
}

/* Returns whether all of it has been queued. */
static bool sweep_file(struct mount *mount, struct node *file)
{
    struct prefetch *prefetch = mount->prefetch;
    /* What has been read is in the kernel's cache, or has been replaced for want of room. */
    bool is_read =
        node_is_large(file) ? file->large && file->large->asked >= file->size : file->was_read;
    if (!file->has_failed && !is_read)
        fetch_blocks(mount, file, prefetch->swept_blocks, SWEEP_BLOCKS, PURPOSE_SWEEP);
    if ((prefetch->swept_blocks += SWEEP_BLOCKS) >= node_block_count(file))
        prefetch->swept_blocks = 0;
    return prefetch->swept_blocks == 0;
}

/* The first pages of the next directories load meanwhile. */
static void list_for_sweep(struct mount *mount, struct node *directory, unsigned count)
{
    for (; directory && count-- > 0; directory = directory->folder->next_in_sweep)
        if (!directory->has_failed &&
            directory->folder->count - directory->folder->swept < MOST_FILES_AHEAD)
            names_load_page(mount, directory, PRIORITY_LISTING);
}

static void sweep(struct mount *mount)
{
    struct prefetch *prefetch = mount->prefetch;
    if (!prefetch->first_to_sweep || mount->deferred_sweeps)
        return;
    unsigned workers = pool_worker_limit(mount->active->pool);
    for (struct node *first;
         (first = prefetch->first_to_sweep) && mount->sweeps < SWEEPS_PER_WORKER * workers;) {
        struct folder *folder = S_ISDIR(first->mode) ? first->folder : NULL;
        if (!folder) {
            prefetch->first_to_sweep = sweep_file(mount, first) ? NULL : first;
        } else if (folder->swept < folder->count) {
            struct node *child = folder->children[folder->swept];
            if (S_ISDIR(child->mode) &&
                (prefetch->sweeps_all || (child->folder && child->folder->is_complete)))
                add_to_sweep(prefetch, child);
            folder->swept += !S_ISREG(child->mode) || sweep_file(mount, child);
        } else if (folder->is_complete || first->has_failed) {
            folder->is_in_sweep = false;
            prefetch->first_to_sweep = folder->next_in_sweep;
        } else {
            break;
        }
    }
    if (prefetch->sweeps_all && S_ISDIR(mount->tree.root->mode))
        list_for_sweep(mount, prefetch->first_to_sweep, workers);
}

void prefetch_start(struct mount *mount)
{
    struct prefetch *prefetch = mount->prefetch = memory_new(sizeof(*prefetch));
    prefetch->sweeps_all = *rule_option(mount->active->route->rule, OPTION_MOUNT) != '\0';
    if (prefetch->sweeps_all && S_ISDIR(mount->tree.root->mode))
        add_to_sweep(prefetch, mount->tree.root);
    else if (prefetch->sweeps_all)
        prefetch->first_to_sweep = mount->tree.root;
    sweep(mount);
}

/* The next node in a walk of the tree. NULL at the end, or where the names are not known yet. */
static struct node *successor(struct mount *mount, struct node *node)
{
    struct node *directory = S_ISDIR(node->mode) ? node : node->parent;
    for (uint32_t position = directory == node ? 0 : node->position; directory;
         position = directory->position, directory = directory->parent) {
        struct folder *folder = node_folder(directory);
        if (position < folder->count)
            return folder->children[position];
        if (!folder->is_complete && !directory->has_failed) {
            names_load_page(mount, directory, PRIORITY_LISTING);
            mount->prefetch->awaited_directory = directory;
        }
        if (!folder->is_complete || !directory->position)
            break;
    }
    return NULL;
}

static void fetch_next_files(struct mount *mount)
{
    struct prefetch *prefetch = mount->prefetch;
    uint32_t files =
        prefetch->streak < SHORTEST_STREAK
            ? 0
            : MIN(FILES_PER_STREAK * (prefetch->streak - SHORTEST_STREAK + 1), MOST_FILES_AHEAD);
    uint64_t room = mount->cache->window * MOUNT_BLOCK / 2;
    prefetch->awaited_directory = NULL;
    for (struct node *node = prefetch->last_in_order;
         files-- > 0 && room > 0 && (node = successor(mount, node));) {
        if (!S_ISREG(node->mode) || node->has_failed)
            continue;
        uint64_t bytes = MIN(MIN(node->size, prefetch->blocks_per_file * MOUNT_BLOCK), room);
        fetch_blocks(mount, node, 0, (uint32_t)howmany(bytes, MOUNT_BLOCK), PURPOSE_AHEAD);
        node->was_predicted = true;
        room -= bytes;
    }
}

static void note_scattered(struct mount *mount, struct node *file)
{
    struct node *highest = NULL;
    for (struct node *above = file->parent; above; above = above->parent) {
        struct folder *folder = above->folder;
        folder->scattered_weight += MIN(file->size, MOUNT_BLOCK) + WEIGHT_OF_A_FILE;
        if (++folder->scattered_files >= FEWEST_SCATTERED && folder->is_complete &&
            folder->scattered_weight * SWEEP_SHARE >= folder->weight)
            highest = above;
    }
    if (highest && file->parent->folder->is_complete)
        add_to_sweep(mount->prefetch, file->parent);
    if (highest)
        add_to_sweep(mount->prefetch, highest);
    sweep(mount);
}

void prefetch_note_file(struct mount *mount, struct node *file)
{
    struct prefetch *prefetch = mount->prefetch;
    struct folder *folder = file->parent ? file->parent->folder : NULL;
    bool is_new = !file->was_read;
    file->was_read = true;
    if (!folder)
        return;
    uint32_t stride = file->position - folder->last_position;
    uint32_t near = MAX(folder->count / FILES_PER_STEP, 2);
    bool is_next =
        file->position && folder->last_position && stride - 1 < MIN(near, LONGEST_STRIDE);
    /* A file that was fetched ahead may also be read by chance, long after. */
    uint32_t disorder = MIN(near, WIDEST_DISORDER);
    bool was_expected =
        file->was_predicted && (!folder->last_position || stride + disorder <= 2 * disorder);
    if (!was_expected && !is_next)
        prefetch->streak /= 2;
    folder->streak = was_expected ? MAX(folder->streak, prefetch->streak) + 1
                     : is_next    ? folder->streak + 1
                                  : 1;
    folder->last_position = file->position;
    file->was_predicted = false;
    if (folder->streak >= SHORTEST_STREAK) {
        const struct node *last = prefetch->last_in_order;
        uint64_t asked = last && node_is_large(last) && last->large ? last->large->asked : 0;
        prefetch->blocks_per_file = (uint32_t)MIN(asked / MOUNT_BLOCK + 1, WIDEST_READ_AHEAD);
        prefetch->last_in_order = file;
        prefetch->streak = folder->streak;
        fetch_next_files(mount);
    } else if (folder->streak == 1 && is_new) {
        note_scattered(mount, file);
    }
}

void prefetch_note_directory(struct mount *mount, struct node *directory)
{
    struct folder *parent = directory->parent ? directory->parent->folder : NULL;
    if (!parent || ++parent->entered < SHORTEST_STREAK)
        return;
    /* Most programs go through a directory in its order, from wherever they are in it. */
    uint32_t wanted =
        MIN(DIRECTORIES_PER_ENTERED * (parent->entered - SHORTEST_STREAK + 1), MOST_FILES_AHEAD);
    for (uint32_t looked = 0;
         looked < parent->count && parent->listed_ahead < parent->entered + wanted &&
         looked < DIRECTORIES_PER_ENTERED * MOST_FILES_AHEAD;
         looked++) {
        struct node *sibling = parent->children[(directory->position + looked) % parent->count];
        if (S_ISDIR(sibling->mode) && !sibling->folder) {
            names_load_page(mount, sibling, PRIORITY_LISTING);
            parent->listed_ahead++;
        }
    }
}

void prefetch_advance(struct mount *mount, struct node *node)
{
    if (!mount->prefetch)
        return;
    if (node && node == mount->prefetch->awaited_directory)
        fetch_next_files(mount);
    sweep(mount);
}
