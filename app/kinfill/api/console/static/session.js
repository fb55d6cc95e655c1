// The API key is kept in sessionStorage and sent only in a header. There is no cookie, so a
// cross-site request has no credentials.

const STORAGE_KEY = "kinfill.key";

export const getStoredKey = () => sessionStorage.getItem(STORAGE_KEY);
export const storeKey = (key) => sessionStorage.setItem(STORAGE_KEY, key);
export const removeStoredKey = () => sessionStorage.removeItem(STORAGE_KEY);

export const canImpute = (principal) => principal.scope !== "monitor";
export const canTrain = (principal) => canImpute(principal) && principal.scope !== "impute";
export const canAdminister = (principal) => ["admin", "operator"].includes(principal.scope);
