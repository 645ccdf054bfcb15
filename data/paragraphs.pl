# Turns a dictionary on stdin into plain text: one paragraph a line, in lower-case words, without markup.
# usage: perl paragraphs.pl gcide|wn|foldoc
use strict;
use warnings;
use feature qw(say unicode_strings);    # the bytes are Latin-1

# WordNet indents all of an entry but its first line; the others leave a blank line between paragraphs.
my $boundary = shift eq 'wn' ? qr/\n(?=\S)/ : qr/\n\s*\n/;

my $book = do { local $/; <STDIN> };
$book =~ s{
    \\ [^\\\n]* \\                      # \Pro*nun`ci*a"tion\
  | \[ (?!syn:|ant:) [^\[\]]* \]        # [sources and etymologies]
  | \( \w+:// \S* \)                    # (links)
  | \[ (?:syn|ant):                     # the label of a list whose words are worth keeping
}{ }gx;

for (split $boundary, $book) {
  tr/A-Z/a-z/;
  tr/a-z/ /cs;
  s/^ //;
  s/ \z//;
  say if tr/ // >= 2;                   # three words or more
}
