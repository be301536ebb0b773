/*
 * libarchive, loaded when an archive is first used: with the libraries that it needs, it would add
 * milliseconds to every start. `libarchive.read_new()` calls archive_read_new(), and so on.
 */
#pragma once

#include "common/error.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#define LIBARCHIVE_FUNCTIONS(X)                                                                    \
    X(entry_clear)                                                                                 \
    X(entry_copy_pathname)                                                                         \
    X(entry_copy_symlink)                                                                          \
    X(entry_free)                                                                                  \
    X(entry_hardlink)                                                                              \
    X(entry_linkify)                                                                               \
    X(entry_linkresolver_free)                                                                     \
    X(entry_linkresolver_new)                                                                      \
    X(entry_linkresolver_set_strategy)                                                             \
    X(entry_new)                                                                                   \
    X(entry_pathname)                                                                              \
    X(entry_set_dev)                                                                               \
    X(entry_set_gid)                                                                               \
    X(entry_set_ino64)                                                                             \
    X(entry_set_mode)                                                                              \
    X(entry_set_mtime)                                                                             \
    X(entry_set_nlink)                                                                             \
    X(entry_set_size)                                                                              \
    X(entry_set_uid)                                                                               \
    X(entry_size_is_set)                                                                           \
    X(entry_sparse_add_entry)                                                                      \
    X(entry_sparse_clear)                                                                          \
    X(entry_sparse_count)                                                                          \
    X(entry_stat)                                                                                  \
    X(entry_symlink)                                                                               \
    X(error_string)                                                                                \
    X(filter_bytes)                                                                                \
    X(format)                                                                                      \
    X(format_name)                                                                                 \
    X(read_data)                                                                                   \
    X(read_data_block)                                                                             \
    X(read_free)                                                                                   \
    X(read_header_position)                                                                        \
    X(read_new)                                                                                    \
    X(read_next_header)                                                                            \
    X(read_open)                                                                                   \
    X(read_set_seek_callback)                                                                      \
    X(read_support_filter_bzip2)                                                                   \
    X(read_support_filter_compress)                                                                \
    X(read_support_filter_lz4)                                                                     \
    X(read_support_filter_lzip)                                                                    \
    X(read_support_filter_lzma)                                                                    \
    X(read_support_filter_xz)                                                                      \
    X(read_support_filter_zstd)                                                                    \
    X(read_support_format_empty)                                                                   \
    X(read_support_format_raw)                                                                     \
    X(read_support_format_tar)                                                                     \
    X(read_support_format_zip_seekable)                                                            \
    X(write_add_filter_gzip)                                                                       \
    X(write_add_filter_xz)                                                                         \
    X(write_add_filter_zstd)                                                                       \
    X(write_close)                                                                                 \
    X(write_data)                                                                                  \
    X(write_free)                                                                                  \
    X(write_header)                                                                                \
    X(write_new)                                                                                   \
    X(write_open)                                                                                  \
    X(write_set_bytes_in_last_block)                                                               \
    X(write_set_bytes_per_block)                                                                   \
    X(write_set_filter_option)                                                                     \
    X(write_set_format_pax_restricted)                                                             \
    X(write_set_format_zip)

struct libarchive {
#define DECLARE_FUNCTION(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE_FUNCTION)
};

/* Usable once libarchive_load() has succeeded. */
extern struct libarchive libarchive;

int libarchive_load(struct error *error);

/* It converts names by the thread's locale. Between these two, that is UTF-8 whatever the job's is.
 */
locale_t libarchive_names_begin(void);
void libarchive_names_end(locale_t before);
