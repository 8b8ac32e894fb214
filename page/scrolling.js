// Follows text that grows.

/** Scrolls along for a reader who has scrolled to the end. @param {() => void} grow */
export function keepingUp(grow) {
  const page = document.documentElement;
  const isAtEnd = scrollY > 0 && scrollY + innerHeight >= page.scrollHeight - 20;
  grow();
  if (isAtEnd) scrollTo(0, page.scrollHeight);
}
