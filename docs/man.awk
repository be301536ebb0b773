# Reshapes a Markdown page of the manual for lowdown to make a manual page of it.
# The title "# name: purpose" becomes NAME. A table, too wide for a terminal, becomes a list.

function cells_of(row, cells,    count, i) {
    gsub(/\\\|/, "\001", row)
    count = split(row, cells, / *\| */) - 1
    for (i = 2; i <= count; i++)
        gsub(/\001/, "|", cells[i])
    return count
}

FNR == 1 {
    sub(/^# /, "")
    sub(/: /, " - ")
    print "# NAME\n\n" $0 "\n\n# DESCRIPTION"
    next
}
/^ *```/ { in_code = !in_code }
in_code { print; next }
/^## / { print "#" toupper(substr($0, 3)); next }
/^###/ { print substr($0, 2); next }
!/^\|/ { columns = 0; print; next }
!columns { columns = cells_of($0, heading); next }
/^\|---/ { next }
{
    cells_of($0, cell)
    text = cell[columns]
    for (i = 3; i < columns; i++)
        if (cell[i] != "")
            text = text (text ~ /\.$/ ? " " : ". ") heading[i] ": " cell[i] "."
    print cell[2] "\n: " text "\n"
}
