/* Tells a web page that stands in for a file, such as a login form, from one that was asked for. */
#pragma once

#include "net/http.h"

/* Holds back the start of a reply that may be a page, until it can be judged. */
struct page_check {
    const char *asked;   /* the user's URL */
    const char *reached; /* where its redirects led */
    bool is_page_wanted; /* whatever `asked` looks like */
    const struct http_sink *next;

    const struct http_response *held_response; /* NULL: nothing is held back */
    struct buffer held;
};

struct http_sink page_check_sink(struct page_check *check);
/* Takes the result of the request, and returns it unless what is still held back fails. */
int page_check_end(struct page_check *check, int result, struct error *error);

/* Whether a file's name ends as that of a web page does. */
bool web_page_has_name(const char *name);
