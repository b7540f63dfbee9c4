package io.rackwise;

import java.util.Collection;

/** Globs as they are exported: a star, a character, or a plain list of characters in brackets. No backtracking. */
final class Glob {
    private Glob() {}

    static boolean anyMatch(Collection<String> globs, Collection<String> names) {
        return globs.stream().anyMatch(glob -> names.stream().anyMatch(name -> matches(glob, name)));
    }

    private static boolean matches(String glob, String name) {
        boolean[] reached = new boolean[name.length() + 1]; // the lengths that the glob so far can match
        reached[0] = true;
        for (int at = 0; at < glob.length(); at++) {
            int end = glob.charAt(at) == '[' ? Math.max(glob.indexOf(']', at), at) : at;
            String place = glob.substring(at, end + 1);
            boolean[] next = new boolean[reached.length];
            for (int n = 0; n < next.length; n++) {
                next[n] = place.equals("*")
                        ? reached[n] || n > 0 && next[n - 1]
                        : n > 0 && reached[n - 1] && place.indexOf(name.charAt(n - 1)) >= 0;
            }
            reached = next;
            at = end;
        }
        return reached[name.length()];
    }
}
