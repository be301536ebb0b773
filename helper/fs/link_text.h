/* Reads, follows and composes the texts of symbolic links. */
#pragma once

/* NULL, with errno set, if `path` is no link. */
char *link_text_read(const char *path);
/* The resolved path that the link at `path` names. A link at its end is not followed. */
char *link_text_locate(const char *path, const char *text);
/*
 * The file that a write to `path` would reach, whether or not it exists. That is still a link if it
 * cannot be followed.
 */
char *link_text_follow(const char *path);

/* These two look at no file. Names are relative to one root, or all absolute. */

/* The name that `text` stands for in `directory`; NULL if it is absolute or leaves the root. */
char *link_text_apply(const char *directory, const char *text);
/* The shortest text that leads from `directory` to `name`. */
char *link_text_between(const char *directory, const char *name);
