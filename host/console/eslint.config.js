import js from "@eslint/js";
import globals from "globals";

const MARKUP_SINKS = ["innerHTML", "outerHTML", "insertAdjacentHTML"];
const message = "Text from plans and devices has to stay text.";

export default [
  js.configs.recommended,
  {
    files: ["web/*.js"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...MARKUP_SINKS.map((property) => ({ property, message })),
      ],
    },
  },
  {
    files: ["browser-tests/*.js"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
  },
];
