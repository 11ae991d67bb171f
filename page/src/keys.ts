/** `/` goes to the query, Escape leaves it, and j, k and the arrows move between events. */
export function onKey(event: KeyboardEvent) {
  const target = event.target as HTMLElement;
  const isTyping = target.isContentEditable || target.matches("input, select");
  const lines = () => [
    ...(document.querySelector("dialog") ?? document).querySelectorAll<HTMLElement>("button.line"),
  ];
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
  if (isTyping) {
    if (event.key === "Escape" && target.isContentEditable) lines()[0]?.focus();
    return;
  }
  const arrows = target.matches("button.line") ? { ArrowDown: 1, ArrowUp: -1 } : {};
  const step = ({ j: 1, k: -1, ...arrows } as Record<string, number | undefined>)[event.key];
  if (event.key === "/") document.querySelector<HTMLElement>(".cm-content")?.focus();
  else if (step) lines()[Math.max(lines().indexOf(target) + step, 0)]?.focus();
  else return;
  event.preventDefault();
}
