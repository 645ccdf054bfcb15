# Prints the messages that several folders of gettext catalogues all translate: each folder's text and then the
# original, in lower-case tokens with tabs between them, in a fixed random order.
# usage: catalogues.pl FOLDER...
use strict;
use warnings;

sub tokens {
  my ($text) = @_;
  utf8::decode($text);
  $text =~ s/\0.*//s;     # the forms after the singular
  $text =~ s/^.*\x04//s;  # the context
  $text =~ tr/_~//d;      # the marks of keyboard shortcuts
  $text = join ' ', lc($text) =~ /(\w+|\S)/g;
  utf8::encode($text);
  return $text;
}

# A catalogue has a table of the originals' lengths and places, and one of the translations'.
sub translations {
  my ($folder) = @_;
  my %found;
  for my $path (sort glob "\"$folder\"/*.mo") {
    open my $file, '<:raw', $path or die "$path: $!\n";
    my $bytes = do { local $/; <$file> };
    my $word = unpack('V', $bytes) == 0x950412de ? 'V' : 'N';
    my ($count, @tables) = unpack "x8 ${word}3", $bytes;
    for my $i (0 .. $count - 1) {
      my ($original, $translation) = map {
        my ($length, $place) = unpack "${word}2", substr $bytes, $_ + 8 * $i, 8;
        tokens(substr $bytes, $place, $length);
      } @tables;
      $found{$original} //= $translation if $original ne '' && $translation ne '';
    }
  }
  return \%found;
}

my @languages = map { translations($_) } @ARGV;
my @shared = grep { my $text = $_; !grep { !exists $_->{$text} } @languages } sort keys %{ $languages[0] };
srand 1;
while (@shared) {
  my $original = splice @shared, rand @shared, 1;
  print join("\t", (map { $_->{$original} } @languages), $original), "\n";
}
