// Keeps the latest text in sight, until the user scrolls up or opens something to read it.

import { byId } from "./dom.js";

const NEAR_END_PX = 32;

const scroller = byId("scroller");
let isFollowing = true;
let lastTop = 0;

const distanceToEnd = () => scroller.scrollHeight - scroller.clientHeight - scroller.scrollTop;

/** Text that shrinks moves the position up too, but leaves it at the very end. */
function noteMovement() {
  if (scroller.scrollTop < lastTop && distanceToEnd() > 2) isFollowing = false;
  else if (scroller.scrollTop > lastTop && distanceToEnd() < NEAR_END_PX) isFollowing = true;
  lastTop = scroller.scrollTop;
}

function settle() {
  if (isFollowing) scroller.scrollTop = scroller.scrollHeight;
  lastTop = scroller.scrollTop;
  showButton();
}

function showButton() {
  byId("to-latest").hidden = isFollowing || distanceToEnd() < NEAR_END_PX;
}

export function followLatest() {
  isFollowing = true;
  settle();
}

export function setUpScrolling() {
  const sizes = new ResizeObserver(() => {
    noteMovement();
    settle();
  });
  sizes.observe(scroller);
  sizes.observe(byId("messages"));
  scroller.onscroll = () => {
    noteMovement();
    showButton();
  };
  scroller.onclick = ({ target }) => {
    if (target.closest(".message:not(.thinking) summary")) isFollowing = false;
  };
  byId("to-latest").onclick = followLatest;
}
